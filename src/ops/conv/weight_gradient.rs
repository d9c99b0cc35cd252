//! A convolution's weight gradient: for each weight, a sum over all output pixels.

use super::method::{
    Family, Method, Patch, Tile, WEIGHT_DIRECT_BLOCKS, direct_workgroup_size, patch_of,
    weight_tile, with_patch,
};
use super::reach::{box_around, xy};
use super::split_sum::{in_parts, parts_within_limit};
use super::{Geometry, winograd_weight};
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Kernel, Lanes, Matrices, Span, Storage};
use crate::ops::matrices;

/// A weight gradient's kernel, and the channels and terms that one of its workgroups sums.
pub(super) struct WeightVariant {
    pub kernel: Kernel,
    /// `None` for the depthwise kernel, in which each invocation has one channel and all its terms.
    tile: Option<[usize; 2]>,
}

impl WeightVariant {
    pub fn direct(block: usize, lanes: Lanes) -> Self {
        let workgroup_size = direct_workgroup_size(lanes);
        let kernel = Kernel::new("conv/weight_direct")
            .with_lanes(lanes)
            .with("block", block)
            .with("round", if lanes.broadcast() { 4 } else { 1 })
            .with("workgroup_size", workgroup_size);
        Self { kernel, tile: Some([block, 4 * workgroup_size]) }
    }

    pub fn tiled(block: usize, half: bool) -> Self {
        let kernel = Kernel::new("conv/weight_tiled");
        Self { kernel: kernel.with("block", block).with("half", half), tile: Some([block; 2]) }
    }

    pub fn matrix(matrices: Matrices) -> Self {
        const BLOCK: usize = 64;
        let kernel = matrices::kernel("conv/weight_matrix", matrices);
        Self { kernel: kernel.with("block", BLOCK), tile: Some([BLOCK; 2]) }
    }

    pub fn depthwise(patch: Patch) -> Self {
        let kernel = Kernel::new("conv/weight_depthwise");
        Self { kernel: with_patch(kernel, patch), tile: None }
    }

    pub fn of(family: Family, geometry: &Geometry) -> Self {
        match (family, patch_of(geometry)) {
            (Family::Direct { block, lanes }, _) => Self::direct(block, lanes),
            (Family::Tiled(Tile { block, .. }), _) => Self::tiled(block, false),
            (Family::Half, _) => Self::tiled(weight_tile(geometry), true),
            (Family::Matrix(matrices), _) => Self::matrix(matrices),
            (Family::Depthwise, Some(patch)) => Self::depthwise(patch),
            (Family::Depthwise, None) => Self::direct(WEIGHT_DIRECT_BLOCKS[0], Lanes::APART),
        }
    }

    /// Enough parts to fill the device, while each is long enough to be worth adding up.
    fn parts(&self, call: Call<'_>, geometry: &Geometry) -> usize {
        let Geometry { groups, output_channels, .. } = *geometry;
        let (choices, pixels) = (call.gpu.policy().kernels, geometry.pixels());
        let wanted = match self.tile {
            Some([channels, terms]) => {
                let workgroups =
                    groups * output_channels.div_ceil(channels) * geometry.terms().div_ceil(terms);
                let filling = choices.gradient_workgroups.div_ceil(workgroups.max(1));
                let cached = choices.cached_pixels.map_or(0, |each| pixels / each);
                filling.max(cached).min(pixels / 128)
            }
            None => (pixels / choices.depthwise_part_pixels).min(choices.depthwise_parts),
        };
        parts_within_limit(call, wanted, groups * output_channels * geometry.terms())
    }
}

/// Compiles what [`weight_gradient`] would run.
pub(super) fn prepare(call: Call<'_>, geometry: &Geometry, method: Method) -> Result<()> {
    if method.winograd {
        winograd_weight::prepare(call)?;
    }
    call.prepare(&WeightVariant::of(method.family, geometry).kernel)
}

/// What a weight gradient reads and writes.
#[derive(Clone, Copy)]
pub(super) struct GradientOperands<'a> {
    pub input: &'a Storage,
    /// That of the convolution's output.
    pub gradient: &'a Storage,
    pub output: &'a Storage,
}

pub(super) fn weight_gradient(
    call: Call<'_>,
    geometry: &Geometry,
    method: Method,
    operands: GradientOperands<'_>,
) -> Result<()> {
    if method.winograd && !geometry.output_dims().contains(&0) {
        return winograd_weight::weight_gradient(call, geometry, method.family, operands);
    }
    sum_products(call, geometry, method.family, operands)
}

/// [`weight_gradient`] by its definition.
pub(super) fn sum_products(
    call: Call<'_>,
    geometry: &Geometry,
    family: Family,
    GradientOperands { input, gradient, output }: GradientOperands<'_>,
) -> Result<()> {
    let geometry = &geometry.flattened().unwrap_or(*geometry);
    let variant = WeightVariant::of(family, geometry);
    let Geometry { images, groups, output_channels, output: [rows, columns], .. } = *geometry;
    let (terms, part_count) = (geometry.terms(), variant.parts(call, geometry));
    let [block, term_block] = variant.tile.unwrap_or([1, terms]);
    // A whole tile of sums may be too much for a small binding, so it may be cut where it must.
    let tile_bytes = Cost::product([4, block.min(output_channels), term_block.min(terms)]);
    let fits = tile_bytes <= call.gpu.policy().bindable_bytes();
    let axes = [
        Axis::parallel("groups", groups),
        Axis::parallel("parts", part_count),
        Axis::parallel("channels", output_channels).granule(if fits { block } else { 1 }),
        Axis::parallel("terms", terms).granule(term_block),
        Axis::summed("images", images),
        Axis::summed("rows", rows),
        Axis::summed("columns", columns),
    ];
    let cost = |[groups, parts, channels, terms, images, rows, columns]: [Span; 7]| {
        if variant.tile.is_none() {
            let squares = (images.len() * rows.len().div_ceil(4) * columns.len().div_ceil(4))
                .div_ceil(part_count) as u64;
            let invocations = Cost::product([groups.len(), channels.len(), parts.len()]);
            let accesses = squares * (48 + 2 * terms.len() as u64);
            return Cost::flat(invocations, 64, accesses, squares + 1).summing(4 * squares);
        }
        let grid = [
            terms.len().div_ceil(term_block),
            channels.len().div_ceil(block),
            groups.len() * parts.len(),
        ];
        let pixels = (images.len() * rows.len() * columns.len()).div_ceil(part_count) as u64;
        let each = (block.max(16) * term_block) as u64 * (pixels + Cost::ACCESS);
        let steps = match family {
            Family::Matrix(_) => matrices::loop_steps(pixels),
            _ => pixels + 20,
        };
        Cost::new(grid, Cost::product(grid).saturating_mul(each), steps).summing(pixels)
    };
    in_parts(call, output, [groups * output_channels, terms], part_count, |sums| {
        call.job(variant.kernel.clone(), axes)
            .param("input_size", xy(geometry.input))
            .param("taps", xy(geometry.taps))
            .param("stride", xy(geometry.stride))
            .param("dilation", xy(geometry.dilation))
            .param("origin", xy(geometry.origin))
            .param("part_count", part_count)
            .read(
                "input",
                input,
                geometry.input_dims(),
                |[groups, _, _, terms, images, rows, columns]| {
                    let [channels, tap_rows, tap_columns] = box_around(terms, geometry.taps);
                    [
                        images,
                        groups,
                        channels,
                        geometry.under(0, rows, tap_rows),
                        geometry.under(1, columns, tap_columns),
                    ]
                },
            )
            .read(
                "gradient",
                gradient,
                geometry.output_dims(),
                |[groups, _, channels, _, images, rows, columns]| {
                    [images, groups, channels, rows, columns]
                },
            )
            .write(
                "sums",
                sums,
                [part_count, groups, output_channels, terms],
                |[groups, parts, channels, terms, ..]| [parts, groups, channels, terms],
            )
            .run(cost)
    })
}

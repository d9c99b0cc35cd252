//! Which method a pass uses when nothing has been measured.

use Computation::{Correlation, WeightGradient};

use super::method::{
    Family, Method, POINTWISE_BLOCK, TILES, Tile, WEIGHT_TILES, direct_blocks, patch_of,
    weight_direct_blocks, weight_tile,
};
use super::{Geometry, winograd};
use crate::Gpu;
use crate::gpu::Lanes;
use crate::ops::matrices;

/// The two computations that all passes of a convolution come down to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Computation {
    Correlation,
    WeightGradient,
}

impl Computation {
    pub fn name(self) -> &'static str {
        match self {
            Correlation => "correlation",
            WeightGradient => "weight gradient",
        }
    }
}

/// What a kernel is chosen for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Problem {
    pub computation: Computation,
    pub geometry: Geometry,
    /// Whether Winograd's method is allowed, and applies.
    pub winograd: bool,
}

/// The methods that suit a layer, and the one of them for this size of image. All are compiled
/// at the layer's first use, so that no later size has to wait for a compiler.
pub(super) struct Choice {
    pub suited: Vec<Method>,
    pub method: Method,
}

impl From<Family> for Choice {
    fn from(family: Family) -> Self {
        Self { suited: vec![family.into()], method: family.into() }
    }
}

/// The block that wastes least on `channels`, where a larger one loads fewer inputs.
fn best_block<'a>(blocks: impl IntoIterator<Item = &'a usize>, channels: usize) -> usize {
    let cost = |&block: &usize| channels.div_ceil(block) * (block + 16);
    blocks.into_iter().copied().min_by_key(cost).unwrap_or(1)
}

/// The families in `f16` that the device has and the user allows, best first.
fn half_families(gpu: &Gpu, computation: Computation) -> Vec<Family> {
    if !gpu.uses_half() {
        return Vec::new();
    }
    let matrices = matrices::settled(gpu, computation.name());
    matrices.map(Family::Matrix).into_iter().chain([Family::Half]).collect()
}

impl Problem {
    pub fn new(computation: Computation, geometry: Geometry, allows_winograd: bool) -> Self {
        Self { computation, geometry, winograd: allows_winograd && winograd::applies(&geometry) }
    }

    /// Every method that can solve this on `gpu`.
    pub fn candidates(&self, gpu: &Gpu) -> Vec<Method> {
        let Self { computation, geometry, winograd } = *self;
        let blocks = |lanes| match computation {
            Correlation => direct_blocks(lanes),
            WeightGradient => weight_direct_blocks(lanes),
        };
        let tiles = match computation {
            Correlation => TILES.to_vec(),
            WeightGradient => WEIGHT_TILES.map(|side| Tile { block: side, pixels: side }).to_vec(),
        };
        let mut all_lanes = vec![Lanes::APART, gpu.policy().lanes];
        all_lanes.dedup();
        let direct = all_lanes.into_iter().flat_map(|lanes| {
            blocks(lanes).iter().map(move |&block| Family::Direct { block, lanes })
        });
        let families = direct.chain(tiles.into_iter().map(Family::Tiled));
        let mut methods: Vec<Method> = families.clone().map(Method::from).collect();
        methods.extend(half_families(gpu, computation).into_iter().map(Method::from));
        methods.extend(patch_of(&geometry).map(|_| Method::from(Family::Depthwise)));
        methods.extend(families.filter(|_| winograd).map(|family| Method { family, winograd }));
        methods
    }

    pub fn heuristic(&self, gpu: &Gpu) -> Choice {
        let (lanes, choices) = (gpu.policy().lanes, gpu.policy().kernels);
        let is_direct = choices.direct_convolution;
        let Self { computation, geometry, winograd } = *self;
        let half = half_families(gpu, computation).first().copied();
        match computation {
            Correlation | WeightGradient
                if geometry.output_channels <= 2 && patch_of(&geometry).is_some() =>
            {
                Family::Depthwise.into()
            }
            Correlation => {
                let narrow = geometry.output_channels <= 16 || geometry.input_channels < 6;
                // Both f16 kernels pad to at least 64 output channels, and one to 32 inputs.
                let wide = geometry.output_channels > 32 && geometry.input_channels >= 24;
                match half {
                    _ if is_direct || narrow => direct(gpu, &geometry, winograd && is_direct),
                    Some(family) if wide => family.into(),
                    _ => tiled(&geometry, winograd, choices.filling_workgroups),
                }
            }
            WeightGradient => {
                let block = best_block(weight_direct_blocks(lanes), geometry.output_channels);
                let side = weight_tile(&geometry);
                let (family, least_channels) = match is_direct {
                    true => (Family::Direct { block, lanes }, 64),
                    false => (Family::Tiled(Tile { block: side, pixels: side }), 96),
                };
                let exact = or_winograd([family; 2], &geometry, winograd, least_channels);
                match half.filter(|_| !is_direct) {
                    Some(family @ Family::Matrix(_)) => family.into(),
                    // Without matrices, f16 saves less than Winograd's method does.
                    Some(family) if !exact.suited.iter().any(|own| own.winograd) => family.into(),
                    _ => exact,
                }
            }
        }
    }
}

fn direct(gpu: &Gpu, geometry: &Geometry, winograd: bool) -> Choice {
    let lanes = gpu.policy().lanes;
    // One step of the widest block cannot be cut, and may not fit small limits.
    let has_room = gpu.policy().bindable_bytes() >= 1 << 16;
    let families = [geometry.taps == [1; 2], true].map(|is_pointwise| {
        let suits = |&&block: &&usize| (is_pointwise && has_room) || block != POINTWISE_BLOCK;
        let blocks = direct_blocks(lanes).iter().filter(suits);
        Family::Direct { block: best_block(blocks, geometry.output_channels), lanes }
    });
    or_winograd(families, geometry, winograd, 64)
}

/// The first family, or the second for the products of Winograd's method.
fn or_winograd(
    [plain, family]: [Family; 2],
    geometry: &Geometry,
    winograd: bool,
    least_channels: usize,
) -> Choice {
    let mut choice = Choice::from(plain);
    // With few channels or few squares, the transforms cost more than they save.
    if winograd && geometry.input_channels.min(geometry.output_channels) >= least_channels {
        let transformed = Method { family, winograd };
        choice.suited.push(transformed);
        if winograd::squares(geometry) >= 28 {
            choice.method = transformed;
        }
    }
    choice
}

/// The largest tile that still fills the card.
fn tiled(geometry: &Geometry, winograd: bool, filling_workgroups: usize) -> Choice {
    let Geometry { groups, input_channels, output_channels, .. } = *geometry;
    let (large, small) = match output_channels {
        ..=32 => (TILES[0], TILES[0]),
        channels if channels.div_ceil(64) % 2 == 1 => (TILES[2], TILES[1]),
        _ => (TILES[3], TILES[1]),
    };
    let family = Family::Tiled;
    let filling = |groups: usize, pixels: usize| {
        let workgroups =
            groups * output_channels.div_ceil(large.block) * pixels.div_ceil(large.pixels);
        family(if workgroups >= filling_workgroups { large } else { small })
    };
    let mut suited = vec![family(large).into(), family(small).into()];
    let mut method = filling(groups, geometry.pixels()).into();
    if winograd && input_channels.min(output_channels) >= 96 {
        suited.extend([large, small].map(|tile| Method { family: family(tile), winograd }));
        let squares = winograd::squares(geometry);
        if squares >= 32 {
            method = Method { family: filling(super::filter::WINOGRAD_POINTS, squares), winograd };
        }
    }
    Choice { suited, method }
}

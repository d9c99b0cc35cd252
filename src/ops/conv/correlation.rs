//! The one computation behind a convolution's forward pass and each phase of its input gradient.

use super::filter::{Filter, Packed};
use super::method::{Family, Method, Variant};
use super::reach::xy;
use super::{Channels, Destination, Geometry, winograd};
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Span, Storage};
use crate::ops::Activation;

/// Correlates `input` with `filter` into `destination`.
pub(super) fn correlate(
    call: Call<'_>,
    geometry: &Geometry,
    method: Method,
    input: Channels<'_>,
    filter: Filter<'_>,
    mut destination: Destination<'_>,
) -> Result<()> {
    if destination.dims.contains(&0) || geometry.output.contains(&0) {
        return Ok(());
    }
    if method.winograd && winograd::applies(geometry) {
        return winograd::correlate(call, geometry, method.family, input, filter, destination);
    }
    let mut geometry = *geometry;
    if let Some(flat) = geometry.flattened().filter(|_| destination.is_all(geometry.output)) {
        geometry = flat;
        destination.dims = flat.output_dims();
    }
    let variant = Variant::of(method.family, &geometry);
    for slab in variant.packing.slabs(call, &geometry, false) {
        let packed = filter.pack(call, &geometry, variant.packing, slab, false)?;
        launch(call, &geometry, &variant, input, &packed, destination)?;
    }
    Ok(())
}

/// Compiles what [`correlate`] would run.
pub(super) fn prepare(
    call: Call<'_>,
    geometry: &Geometry,
    method: Method,
    activation: Activation,
) -> Result<()> {
    if method.winograd && winograd::applies(geometry) {
        return winograd::prepare(call, method.family, activation);
    }
    call.prepare(&super::filter::pack_kernel(false))?;
    call.prepare(&activation.fused_into(Variant::of(method.family, geometry).kernel))
}

/// Sets every pixel of `destination` to an empty sum, so that only what is fused remains.
pub(super) fn clear(
    call: Call<'_>,
    family: Family,
    filter: Filter<'_>,
    input: &Storage,
    destination: Destination<'_>,
) -> Result<()> {
    let [images, groups, channels, rows, columns] = destination.dims;
    let pixels = [rows, columns];
    let geometry = Geometry {
        images,
        groups,
        input: pixels,
        output: pixels,
        ..Geometry::matrix_product(channels, 0, 0)
    };
    correlate(
        call,
        &geometry,
        family.into(),
        input.into(),
        Filter { cached: false, ..filter },
        destination,
    )
}

/// Computes the output channels of one slab, or adds its steps to them.
pub(super) fn launch(
    call: Call<'_>,
    geometry: &Geometry,
    variant: &Variant,
    input: Channels<'_>,
    packed: &Packed,
    destination: Destination<'_>,
) -> Result<()> {
    let Variant { packing, patch, patches, .. } = *variant;
    let depthwise = packing.block == 1;
    let (steps, step_vectors) = (packed.slab.steps, packing.step_words() / packing.words_per_load);
    let channels = packed.slab.blocks.elements(packing.block, geometry.output_channels);
    let axes =
        [
            Axis::parallel("images", geometry.images),
            Axis::parallel("groups", packed.slab.groups),
            Axis::parallel("rows", geometry.output[0]).granule(patch[0]),
            Axis::parallel("channels", channels).granule(packing.block),
            Axis::parallel("columns", geometry.output[1]).granule(patch[1]),
            // A patch of several rows takes all the rows of taps at once.
            Axis::summed("steps", steps)
                .part_of(packing.steps(geometry))
                .granule(if patch[0] > 1 { geometry.taps[0] } else { 1 }),
        ];
    let held = [packed.slab.groups, packed.slab.blocks, steps, step_vectors.into()];
    let read = input.grouped(geometry.input_dims());
    let job = (call.job(destination.activation.fused_into(variant.kernel.clone()), axes))
        .param("input_size", xy(geometry.input))
        .param("runs", xy(packing.runs(geometry)))
        .param("stride", xy(geometry.stride))
        .param("dilation", xy(geometry.dilation))
        .param("origin", xy(geometry.origin))
        .param("input_channels", geometry.input_channels)
        .param("input_start", read.start)
        .read("input", input.storage, read.dims, |[images, groups, rows, _, columns, steps]| {
            let [channels, tap_rows, tap_columns] = packing.covered(geometry, steps);
            read.place([
                images,
                groups,
                channels,
                geometry.under(0, rows, tap_rows),
                geometry.under(1, columns, tap_columns),
            ])
        })
        .read("weights", &*packed.storage, held, |[_, groups, _, channels, _, steps]| {
            [groups, channels.blocks(packing.block), steps, step_vectors.into()]
        });
    let computed = |[images, groups, rows, channels, columns, _]: [Span; 6]| {
        [images, groups, channels, rows, columns]
    };
    destination.attach(job, computed).run(|[images, groups, rows, channels, columns, steps]| {
        let count = images.len() * rows.len().div_ceil(patch[0]) * columns.len().div_ceil(patch[1]);
        let blocks = channels.len().div_ceil(packing.block);
        let grid = match depthwise {
            true => [(count * blocks * groups.len()).div_ceil(patches), 1, 1],
            false => [blocks, count.div_ceil(patches), groups.len()],
        };
        let terms = Cost::product([steps.len(), packing.chunk, packing.taps]);
        let outputs = Cost::product(grid)
            .saturating_mul((patches * patch[0] * patch[1] * packing.block) as u64);
        // A narrow block multiplies each input that it loads only a few times.
        let per_term = (Cost::ACCESS / 2 / packing.block as u64).max(1);
        let work = outputs.saturating_mul(terms * per_term + Cost::ACCESS);
        // No kernel's loops take more rounds than its sum has terms, or its epilogue more than 65.
        Cost::new(grid, work, terms + 65).summing(terms)
    })
}

//! Winograd's F(4×4, 3×3): a quarter of the multiplications, as 36 matrix products.

use super::correlation::launch;
use super::filter::{Filter, Packed, Slab, WINOGRAD_POINTS, pack_kernel, pieces};
use super::method::{Family, POINTWISE_BLOCK, Variant};
use super::reach::xy;
use super::{Channels, Destination, Geometry};
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::ops::Activation;

pub(super) const SIDE: usize = 4;

/// Transforms squares of `side` cells: inputs, or gradients.
pub(super) fn input_kernel(side: usize) -> Kernel {
    Kernel::new("conv/winograd_input").with("side", side)
}

pub(super) fn kernels(activation: Activation) -> [Kernel; 3] {
    [input_kernel(SIDE + 2), output_kernel(activation), pack_kernel(true)]
}

fn output_kernel(activation: Activation) -> Kernel {
    activation.fused_into(Kernel::new("conv/winograd_output"))
}

pub(super) fn applies(geometry: &Geometry) -> bool {
    geometry.is_plain_3x3() && geometry.groups == 1 && geometry.input_channels > 0
}

/// Whether the widest block of transformed filters, which is four times their size and cannot be
/// cut, fits the scratch limit.
pub(super) fn fits(call: Call<'_>, geometry: &Geometry) -> bool {
    let policy = call.gpu.policy();
    let block = if policy.kernels.direct_convolution { POINTWISE_BLOCK } else { 128 };
    let channels = geometry.input_channels.max(geometry.output_channels);
    Cost::product([4, WINOGRAD_POINTS, block, channels]) <= policy.scratch_bytes
}

/// The squares of outputs in all images.
pub(super) fn squares(geometry: &Geometry) -> usize {
    geometry.images * geometry.output[0].div_ceil(SIDE) * geometry.output[1].div_ceil(SIDE)
}

pub(super) fn products(filters: usize, channels: usize, squares: usize) -> Geometry {
    Geometry { groups: WINOGRAD_POINTS, ..Geometry::matrix_product(filters, channels, squares) }
}

pub(super) fn prepare(call: Call<'_>, family: Family, activation: Activation) -> Result<()> {
    kernels(activation).iter().try_for_each(|kernel| call.prepare(kernel))?;
    call.prepare(&Variant::of(family, &products(0, 0, 0)).kernel)
}

/// Boxes of (images, rows, columns) of squares whose transforms fit the scratch limit.
pub(super) fn batches(
    call: Call<'_>,
    geometry: &Geometry,
) -> impl Iterator<Item = [Span; 3]> + use<> {
    let [rows, columns] = geometry.output.map(|cells| cells.div_ceil(SIDE));
    let square_bytes =
        Cost::product([4, WINOGRAD_POINTS, geometry.input_channels.max(geometry.output_channels)]);
    let most = (call.gpu.policy().scratch_bytes / square_bytes) as usize;
    pieces(geometry.images, most / (rows * columns)).flat_map(move |images| {
        pieces(rows, most / columns)
            .flat_map(move |rows| pieces(columns, most).map(move |columns| [images, rows, columns]))
    })
}

pub(super) fn correlate(
    call: Call<'_>,
    geometry: &Geometry,
    family: Family,
    input: Channels<'_>,
    filter: Filter<'_>,
    destination: Destination<'_>,
) -> Result<()> {
    let Geometry { input_channels, output_channels, .. } = *geometry;
    for batch in batches(call, geometry) {
        let squares = batch.iter().map(|span| span.len()).product();
        let all = products(output_channels, input_channels, squares);
        let variant = Variant::of(family, &all);
        let transformed = transform_input(call, geometry, input, input_channels.into(), batch)?;
        for slab in variant.packing.slabs(call, &all, true) {
            let packed = filter.pack(call, &all, variant.packing, slab, true)?;
            // The slab is multiplied as a convolution of its own, with channels from 0.
            let channels = slab.blocks.elements(variant.packing.block, output_channels);
            let own = products(channels.len(), input_channels, squares);
            let packed =
                Packed { slab: Slab { blocks: Span::all(slab.blocks.len()), ..slab }, ..packed };
            let sums = call.scratch(call.element_count(&own.output_dims())?)?;
            launch(
                call,
                &own,
                &variant,
                (&transformed).into(),
                &packed,
                Destination::plain(&sums, own.output_dims()),
            )?;
            transform_output(call, geometry, &sums, channels, batch, destination)?;
        }
    }
    Ok(())
}

/// Transforms the cells that the taps of `geometry` meet, for some channels of a batch of squares.
pub(super) fn transform_input<'a>(
    call: Call<'_>,
    geometry: &Geometry,
    input: impl Into<Channels<'a>>,
    channels: Span,
    [images, rows, columns]: [Span; 3],
) -> Result<Storage> {
    let (input, taps) = (input.into(), geometry.taps[0]);
    let read = input.grouped(geometry.input_dims());
    let kernel = input_kernel(SIDE + taps - 1);
    let held = [WINOGRAD_POINTS.into(), channels, images, rows, columns];
    let transformed = call.scratch(call.element_count(&held.map(Span::len))?)?;
    let axes = [("images", images), ("channels", channels), ("rows", rows), ("columns", columns)];
    // Whole squares are read, even where they overhang the output.
    let under = |axis, squares: Span| {
        geometry.under(axis, squares.elements(SIDE, usize::MAX), Span::all(taps))
    };
    call.job(kernel, axes.map(|(name, span)| Axis::parallel(name, span)))
        .param("input_size", xy(geometry.input))
        .param("origin", xy(geometry.origin))
        .param("input_start", read.start)
        .read("input", input.storage, read.dims, |[images, channels, rows, columns]| {
            read.place([images, Span::all(1), channels, under(0, rows), under(1, columns)])
        })
        .write("transformed", &transformed, held, |[images, channels, rows, columns]| {
            [WINOGRAD_POINTS.into(), channels, images, rows, columns]
        })
        .run(|tile| Cost::flat(Cost::product(tile.map(Span::len)), 64, 72, 0))?;
    Ok(transformed)
}

fn transform_output(
    call: Call<'_>,
    geometry: &Geometry,
    sums: &Storage,
    channels: Span,
    [images, rows, columns]: [Span; 3],
    destination: Destination<'_>,
) -> Result<()> {
    let kernel = output_kernel(destination.activation);
    let axes = [
        Axis::parallel("images", images),
        Axis::parallel("channels", channels),
        Axis::parallel("rows", rows.elements(SIDE, geometry.output[0])).granule(SIDE),
        Axis::parallel("columns", columns.elements(SIDE, geometry.output[1])).granule(SIDE),
    ];
    let squares = |[images, channels, rows, columns]: [Span; 4]| {
        [WINOGRAD_POINTS.into(), channels, images, rows.blocks(SIDE), columns.blocks(SIDE)]
    };
    let held = [WINOGRAD_POINTS.into(), channels, images, rows, columns];
    let job = call.job(kernel, axes).read("products", sums, held, squares);
    destination
        .attach(job, |[images, channels, rows, columns]| {
            [images, Span::all(1), channels, rows, columns]
        })
        .run(|tile| {
            Cost::flat(
                Cost::product(squares(tile).map(Span::len)) / WINOGRAD_POINTS as u64,
                64,
                68,
                5,
            )
        })
}

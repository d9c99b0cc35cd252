//! The weight gradient by Winograd's method: the forward pass's 36 products, transposed.

use super::Geometry;
use super::filter::{WINOGRAD_POINTS, pieces};
use super::method::Family;
use super::weight_gradient::{GradientOperands, sum_products};
use super::winograd::{SIDE, batches, input_kernel, products, transform_input};
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};

pub(super) fn kernels() -> [Kernel; 2] {
    [input_kernel(SIDE), Kernel::new("conv/winograd_weight")]
}

pub(super) fn prepare(call: Call<'_>) -> Result<()> {
    call.prepare(&input_kernel(SIDE + 2))?;
    kernels().iter().try_for_each(|kernel| call.prepare(kernel))
}

/// Fills `output`, for a `geometry` that has at least one pixel.
pub(super) fn weight_gradient(
    call: Call<'_>,
    geometry: &Geometry,
    family: Family,
    GradientOperands { input, gradient, output }: GradientOperands<'_>,
) -> Result<()> {
    let Geometry { input_channels, output_channels, .. } = *geometry;
    let of_gradient = Geometry {
        input_channels: output_channels,
        input: geometry.output,
        taps: [1; 2],
        origin: [0; 2],
        ..*geometry
    };
    let most_filters =
        call.gpu.policy().scratch_bytes / Cost::product([4, WINOGRAD_POINTS, input_channels]);
    for (index, batch) in batches(call, geometry).enumerate() {
        let squares = batch.iter().map(|span| span.len()).product();
        let inputs = transform_input(call, geometry, input, input_channels.into(), batch)?;
        for filters in pieces(output_channels, most_filters as usize) {
            let gradients = transform_input(call, &of_gradient, gradient, filters, batch)?;
            let own = products(filters.len(), input_channels, squares);
            let sums = call.scratch(call.element_count(&own.weight_shape())?)?;
            let operands = GradientOperands { input: &inputs, gradient: &gradients, output: &sums };
            sum_products(call, &own, family, operands)?;
            transform_weight(call, geometry, &sums, filters, output, index > 0)?;
        }
    }
    Ok(())
}

fn transform_weight(
    call: Call<'_>,
    geometry: &Geometry,
    sums: &Storage,
    filters: Span,
    output: &Storage,
    adds: bool,
) -> Result<()> {
    let ([_, kernel], points) = (kernels(), Span::all(WINOGRAD_POINTS));
    let (dims, channels) =
        ([geometry.output_channels, geometry.input_channels, 9], geometry.input_channels);
    let job = (call
        .job(kernel, [Axis::parallel("filters", filters), Axis::parallel("channels", channels)]))
    .param("adds", adds)
    .read("products", sums, [points, filters, channels.into()], |[filters, channels]| {
        [points, filters, channels]
    });
    let touched = |[filters, channels]: [Span; 2]| [filters, channels, Span::all(9)];
    let job = if adds {
        job.update("output", output, dims, touched)
    } else {
        job.write("output", output, dims, touched)
    };
    job.run(|tile| Cost::flat(Cost::product(tile.map(Span::len)), 64, 54, 4))
}

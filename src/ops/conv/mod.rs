//! Convolution and transposed convolution, with their gradients.

mod autotune;
mod benchmark;
mod channels;
mod choice;
mod correlation;
mod destination;
mod filter;
mod geometry;
mod layer;
mod matrix_check;
mod method;
mod options;
mod passes;
mod phases;
mod reach;
mod split_sum;
mod tuning;
mod weight_gradient;
mod winograd;
mod winograd_weight;

use channels::Channels;
use destination::Destination;
use filter::Filter;
use geometry::Geometry;
pub(crate) use layer::Layer;
#[allow(unused_imports, reason = "only models join their results in place")]
pub(crate) use layer::Tail;
pub use options::{Conv2d, ConvTranspose2d};
use passes::Convolution;
pub(super) use split_sum::{bias_gradient, in_parts, parts_within_limit};
use weight_gradient::GradientOperands;

use crate::gpu::Call;
use crate::{Result, Tensor};

/// Convolves `input` `[N, C, H, W]` with `weight` `[K, C / groups, R, S]` and adds `bias` `[K]`,
/// giving `[N, K, H′, W′]`. As in PyTorch, the kernel is not flipped.
///
/// ```
/// use inbounds::ops::{self, Activation, Conv2d};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let image = Tensor::from_slice(&gpu, [1, 1, 1, 4], &[1.0f32, 4.0, 9.0, 2.0])?;
/// let edge = Tensor::from_slice(&gpu, [1, 1, 1, 2], &[-1.0f32, 1.0])?;
/// let rises = ops::conv2d(&image, &edge, None, Conv2d::new().activation(Activation::Relu))?;
/// assert_eq!(rises.to_vec::<f32>()?, [3.0, 5.0, 0.0]);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn conv2d(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    options: Conv2d<'_>,
) -> Result<Tensor> {
    let call = Call::new("conv2d", input.gpu());
    Layer::conv(call, input.shape(), weight.shape(), options)?.forward(
        call,
        input,
        weight,
        bias,
        options.residual,
    )
}

/// The gradient of [`conv2d`]'s input, which had `input_shape`, from that of its output.
pub fn conv2d_backward_input(
    grad_output: &Tensor,
    weight: &Tensor,
    input_shape: impl AsRef<[usize]>,
    options: Conv2d<'_>,
) -> Result<Tensor> {
    let call = Call::new("conv2d_backward_input", grad_output.gpu());
    Layer::conv(call, input_shape.as_ref(), weight.shape(), options)?
        .check_backward(call, grad_output, "weight", weight)?
        .input_gradient(call, grad_output, weight)
}

/// The gradient of [`conv2d`]'s weight, which had `weight_shape`, from that of its output.
pub fn conv2d_backward_weight(
    grad_output: &Tensor,
    input: &Tensor,
    weight_shape: impl AsRef<[usize]>,
    options: Conv2d<'_>,
) -> Result<Tensor> {
    let call = Call::new("conv2d_backward_weight", grad_output.gpu());
    Layer::conv(call, input.shape(), weight_shape.as_ref(), options)?
        .check_backward(call, grad_output, "input", input)?
        .weight_gradient(call, grad_output, input)
}

/// The gradient `[K]` of the bias of [`conv2d`] or [`conv_transpose2d`], from that of its output
/// `[N, K, H, W]`.
pub fn conv2d_backward_bias(grad_output: &Tensor) -> Result<Tensor> {
    let call = Call::new("conv2d_backward_bias", grad_output.gpu());
    let [images, channels, height, width] =
        call.dims("grad_output", grad_output, ["N", "K", "H", "W"])?;
    grad_output.warn_if_tracked(call.op, "grad_output");
    bias_gradient(call, grad_output, [images, channels, height * width])
}

/// The transposed convolution of `input` `[N, C, H, W]` with `weight` `[C, K / groups, R, S]`,
/// plus `bias` `[K]`, giving `[N, K, H′, W′]`.
///
/// The whole output, `(H − 1) · stride + (R − 1) · dilation + 1` high, is extended by
/// `output_padding` and then cropped by `padding`.
pub fn conv_transpose2d(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    options: ConvTranspose2d,
) -> Result<Tensor> {
    let call = Call::new("conv_transpose2d", input.gpu());
    Layer::transposed(call, input.shape(), weight.shape(), options)?
        .forward(call, input, weight, bias, None)
}

/// The gradient of [`conv_transpose2d`]'s input, which had `input_shape`, from that of its output.
pub fn conv_transpose2d_backward_input(
    grad_output: &Tensor,
    weight: &Tensor,
    input_shape: impl AsRef<[usize]>,
    options: ConvTranspose2d,
) -> Result<Tensor> {
    let call = Call::new("conv_transpose2d_backward_input", grad_output.gpu());
    Layer::transposed(call, input_shape.as_ref(), weight.shape(), options)?
        .check_backward(call, grad_output, "weight", weight)?
        .input_gradient(call, grad_output, weight)
}

/// The gradient of [`conv_transpose2d`]'s weight, which had `weight_shape`, from that of its output.
pub fn conv_transpose2d_backward_weight(
    grad_output: &Tensor,
    input: &Tensor,
    weight_shape: impl AsRef<[usize]>,
    options: ConvTranspose2d,
) -> Result<Tensor> {
    let call = Call::new("conv_transpose2d_backward_weight", grad_output.gpu());
    Layer::transposed(call, input.shape(), weight_shape.as_ref(), options)?
        .check_backward(call, grad_output, "input", input)?
        .weight_gradient(call, grad_output, input)
}

pub(super) fn kernels() -> Vec<crate::gpu::Kernel> {
    use crate::ops::Activation;
    use method::{DIRECT_BLOCKS, HALF_TILE, PATCHES, Run, TILES, Variant, WEIGHT_TILES};
    use weight_gradient::WeightVariant;

    use crate::gpu::Lanes;

    let mut kernels = vec![filter::pack_kernel(false)];
    let [input, output, pack] = winograd::kernels(Activation::Identity);
    kernels.extend([input, pack]);
    kernels.extend(winograd_weight::kernels().into_iter().chain(split_sum::kernels()));
    // Those that end in the epilogue.
    let mut fusing = vec![phases::interleave_kernel(), output];
    for lanes in [Lanes::APART].into_iter().chain(Lanes::SOFTWARE) {
        fusing.push(
            Variant::direct(DIRECT_BLOCKS[0], lanes, Run { taps: 3, stride: 1 }, true).kernel,
        );
        for &block in method::direct_blocks(lanes) {
            fusing.extend(
                method::runs(block, lanes)
                    .map(|run| Variant::direct(block, lanes, run, false).kernel),
            );
        }
        kernels.extend(
            method::weight_direct_blocks(lanes)
                .iter()
                .map(|&block| WeightVariant::direct(block, lanes).kernel),
        );
    }
    fusing.extend(TILES.map(|tile| Variant::tiled(tile, false).kernel));
    fusing.push(Variant::tiled(HALF_TILE, true).kernel);
    fusing.extend(super::matrices::all().map(|matrices| Variant::matrix(matrices).kernel));
    kernels.extend(super::matrices::all().map(|matrices| WeightVariant::matrix(matrices).kernel));
    fusing.extend(PATCHES.map(|patch| Variant::depthwise(patch).kernel));
    for half in [false, true] {
        kernels.extend(WEIGHT_TILES.map(|block| WeightVariant::tiled(block, half).kernel));
    }
    kernels.extend(PATCHES.map(|patch| WeightVariant::depthwise(patch).kernel));
    kernels.extend(fusing.iter().map(|kernel| Activation::Silu.fused_into(kernel.clone())));
    kernels.extend(fusing);
    kernels
}

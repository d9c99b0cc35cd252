//! Convolution and transposed convolution, with their gradients.
//!
//! The forward pass, and each phase of the input gradient, is one `correlation`. The weight
//! gradient splits its sum over the pixels into parts, and adds them in a fixed order. No kernel
//! builds an im2col buffer.
//!
//! | Method | What it does | Chosen for |
//! |---|---|---|
//! | `tiled-KxP` | Implicit GEMM through workgroup memory, K channels by P pixels. A 1×1 is a plain GEMM | Most layers on a GPU |
//! | `direct-K` | Each invocation keeps K channels of a few pixels in registers | Few channels on a GPU, and groups |
//! | `direct-K-shared-L` | The same with the sums in the cache. L lanes load different weights and broadcast them | Software drivers |
//! | `depthwise` | 4×4 pixels of one channel for each invocation | One input channel in each group, and kernels up to 7×7 |
//! | `winograd-…` | Transforms around 36 matrix products by one of the above | Wide 3×3 layers with enough pixels |
//! | `tiled-f16`, `matrix-f16` | Implicit GEMM in `f16`, the second on cooperative matrices | `Precision::F16` on a GPU |
//!
//! `choice` picks the method from the layer and the device's policy, unless `tuning` has measured
//! one. Its choices for a GPU follow from the kernels' machine code, not from timings.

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
/// giving `[N, K, H′, W′]`.
///
/// The definition is PyTorch's, so the kernel is not flipped. Padding may also be uneven. A batch
/// or a number of channels may be 0. The result's height, and likewise its width, is
///
/// ```text
/// H′ = ⌊(H + top + bottom − (R − 1) · dilation − 1) / stride⌋ + 1
/// ```
///
/// Gradients go to the input, the weight, the bias and any [residual](Conv2d::residual). For
/// inference, [`fold_batch_norm`](super::fold_batch_norm) folds a batch norm into the weight and
/// the bias.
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
///
/// # Reusing a weight
///
/// A weight is packed at its first use, and the copy stays with its tensor, so reuse that tensor.
/// The copy counts against the budget, and is dropped when memory is short. A layer's first call
/// compiles all that it may need, so a new size of image compiles nothing.
///
/// # Precision
///
/// A running sum ends after [`Limits::sum_terms`](crate::Limits::sum_terms) terms and a fresh one
/// begins, so long sums stay accurate. A 3×3 kernel may use [Winograd's method](Conv2d::winograd),
/// whose error differs.
///
/// Padding is zeros that are multiplied, as in PyTorch. So an infinite weight gives NaN at the
/// edges.
///
/// Under [`Precision::F16`](crate::Precision::F16), a GPU rounds both operands to `f16` in these
/// passes:
///
/// | Pass | Layers |
/// |---|---|
/// | Forward, and the input's gradient | Those where the pass makes more than 32 channels from at least 24, in each group |
/// | The weight's gradient | All but depthwise ones. Without cooperative matrices, those that suit Winograd's method keep it, in `f32` |
///
/// A software driver stays in `f32`, which is faster there. Tuning gives a layer `f16` wherever it
/// wins, even a narrow layer or on a software driver.
///
/// # Limits
///
/// A stride, a dilation, a padding, a padded side and the number of groups are each at most
/// 2³¹ − 1. The input's gradient has the limits of [`conv_transpose2d`].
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
///
/// Like the other backward functions, it refuses options with an activation, whose gradient needs
/// the forward result.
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

/// The transposed convolution of `input` `[N, C, H, W]` with `weight` `[C, K / groups, R, S]`, plus
/// `bias` `[K]`, giving `[N, K, H′, W′]`.
///
/// The definition is PyTorch's, and the notes on [`conv2d`] apply. The result's height, and
/// likewise its width, is
///
/// ```text
/// H′ = (H − 1) · stride + (R − 1) · dilation + 1 + output_padding − top − bottom
/// ```
///
/// It runs as one convolution of stride 1 for each phase of the stride, so no zeros are inserted.
/// The same holds for the gradient of `conv2d`'s input.
///
/// - Phases with few channels share a launch. If the stride does not divide the kernel, the shorter
///   phases get taps of zero. A NaN can then reach one stride further than the kernel does.
/// - A kernel that is dilated, or smaller than the stride, may have at most 65,536 phases.
/// - With a stride, the scratch holds at least one row of every image.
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

//! ROI pooling and ROI align.
//!
//! One kernel turns each box into bins along its two axes, in double precision. All channels then
//! share those bins, forward and backward.

mod backward;
mod bins;
mod forward;
mod indices;
mod invalid;
mod lists;
mod narrow;
mod options;
mod position_sensitive;
mod problem;
mod rotated;
mod sampled_max;

use bins::Purpose;
pub use indices::roi_pool_with_indices;
use options::{Method, Settings};
pub use options::{PoolMode, PsRoiAlign, PsRoiPool, RoiAlign, RoiAlignRotated, RoiPool};
pub use position_sensitive::{ps_roi_align, ps_roi_pool};
use problem::Problem;
pub use rotated::{roi_align_rotated, roi_align_rotated_backward};
pub use sampled_max::roi_align_max;

use crate::gpu::Call;
use crate::{DType, Result, Tensor};

/// Pools each box of a feature map into a grid of bins of whole cells, as Fast R-CNN does.
///
/// `input` is `[N, C, H, W]`. `rois` is `[K, 5]`, and each row is an image's index, x1, y1, x2 and
/// y2. The result is `[K, C, height, width]`.
///
/// Any finite box is valid, and a bin outside the map gives 0. A row with a value that is not
/// finite, or with no such image, gives zeros and a warning; see [`RoiPool::strict`].
///
/// ```
/// use inbounds::ops::{self, RoiPool};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let map = Tensor::from_slice(&gpu, [1, 1, 2, 3], &[1.0, 5.0, 2.0, 4.0, 3.0, 6.0])?;
/// let rois = Tensor::from_slice(&gpu, [1, 5], &[0.0, 0.0, 0.0, 16.0, 16.0])?;
/// let pooled = ops::roi_pool(&map, &rois, RoiPool::new([2, 1]).spatial_scale(1.0 / 16.0))?;
/// assert_eq!(pooled.to_vec::<f32>()?, [5.0, 4.0]);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn roi_pool(input: &Tensor, rois: &Tensor, options: RoiPool) -> Result<Tensor> {
    pool(Call::new("roi_pool", input.gpu()), input, rois, options.0)
}

/// Resamples each box of a feature map into a grid of bins, as Mask R-CNN does.
///
/// Shapes and invalid rows are as for [`roi_pool`]. A bin is the mean of bilinear samples, as in
/// torchvision. The time is bounded by the map's size, however large a box is.
pub fn roi_align(input: &Tensor, rois: &Tensor, options: RoiAlign) -> Result<Tensor> {
    pool(Call::new("roi_align", input.gpu()), input, rois, options.0)
}

/// The gradient of [`roi_pool`]'s `input`, from `grad_output` of shape `[K, C, height, width]`.
pub fn roi_pool_backward(
    grad_output: &Tensor,
    input: &Tensor,
    rois: &Tensor,
    options: RoiPool,
) -> Result<Tensor> {
    let call = Call::new("roi_pool_backward", grad_output.gpu());
    call.expect("input", input, DType::F32)?;
    let problem = Problem::new(call, input.shape(), rois, options.0)?;
    problem.backward(grad_output, (problem.method() == Method::Max).then_some(Maxima::In(input)))
}

/// The gradient of [`roi_align`]'s input of shape `[N, C, H, W]`, from `grad_output` of shape
/// `[K, C, height, width]`.
pub fn roi_align_backward(
    grad_output: &Tensor,
    input_shape: impl AsRef<[usize]>,
    rois: &Tensor,
    options: RoiAlign,
) -> Result<Tensor> {
    let call = Call::new("roi_align_backward", grad_output.gpu());
    Problem::new(call, input_shape.as_ref(), rois, options.0)?.backward(grad_output, None)
}

/// Where max pooling's backward pass learns which cells won.
#[derive(Clone, Copy)]
enum Maxima<'a> {
    /// The forward pass kept them.
    Kept(&'a Tensor),
    /// They are found again in this input.
    In(&'a Tensor),
}

fn pool(call: Call<'_>, input: &Tensor, rois: &Tensor, settings: Settings) -> Result<Tensor> {
    Ok(pool_keeping(call, input, rois, settings, input.is_tracked())?.0)
}

/// The output, and the cells of its maxima if it has any and they are wanted.
fn pool_keeping(
    call: Call<'_>,
    input: &Tensor,
    rois: &Tensor,
    settings: Settings,
    wants_maxima: bool,
) -> Result<(Tensor, Option<Tensor>)> {
    call.expect("input", input, DType::F32)?;
    let problem = Problem::new(call, input.shape(), rois, settings)?;
    let shape = problem.output_shape();
    let output = call.output(&shape, DType::F32)?;
    let keeps_maxima = settings.method == Method::Max && wants_maxima;
    let argmax = keeps_maxima.then(|| call.output(&shape, DType::I32)).transpose()?;
    let packed = problem.packed(input, keeps_maxima)?;
    for block in problem.blocks(0) {
        let bins = problem.bins(block, Purpose::Forward)?;
        let argmax = argmax.as_ref().map(Tensor::storage);
        problem.forward(
            &bins,
            input,
            packed.as_ref(),
            output.storage(),
            argmax,
            shape[0].into(),
        )?;
        // With no channels nothing is launched, but a strict call must still fail.
        output.storage().inherit(&bins.storage);
    }

    let (op, map, rois) = (call.op, problem.input_shape(), rois.detached());
    let kept = argmax.clone();
    let output = output.with_rule([Some(input)], move |gradient, _| {
        let problem = Problem::new(Call::new(op, gradient.gpu()), &map, &rois, settings)?;
        Ok([Some(problem.backward(gradient, kept.as_ref().map(Maxima::Kept))?)])
    });
    Ok((output, argmax))
}

pub(super) fn kernels() -> Vec<crate::gpu::Kernel> {
    let mut kernels: Vec<_> =
        narrow::kernels().chain([lists::lists_kernel(), indices::kernel()]).collect();
    for method in [Method::Max, Method::Average, Method::Align, Method::Rotated] {
        kernels.extend([bins::kernel(method), lists::cull_kernel(method)]);
        for group in problem::CHANNEL_GROUPS {
            for flag in [false, true] {
                kernels.push(forward::kernel(method, group, flag && method == Method::Max));
                let gather = |broadcasts| backward::Gather::new(method, group, flag, broadcasts);
                kernels.extend([false, true].map(|broadcasts| gather(broadcasts).kernel()));
            }
        }
    }
    kernels.extend([false, true].map(sampled_max::kernel));
    let mut seen = std::collections::HashSet::new();
    kernels.retain(|kernel| seen.insert(kernel.to_string()));
    kernels
}

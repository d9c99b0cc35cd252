//! ROI pooling and ROI align.
//!
//! One kernel turns each box into bins along its two axes, in double precision. All channels then
//! share those bins, forward and backward.
//!
//! | Pass | GPU | Software driver |
//! |---|---|---|
//! | Forward | Neighbouring invocations have neighbouring bins. All ROIs pass over a few channels while those are in the cache | The same. Max pooling of 32 channels or more first copies the map with its channels together, if it is no larger than the output or 64 MiB |
//! | Backward | Each 8×8 tile of the map gathers from the ROIs that touch it, with neighbouring invocations on neighbouring cells | The same, and the eight lanes of a vector share their loads. Max pooling of 5 channels or more instead walks each plane's outputs in order, and adds each to its maximum's cell |
//!
//! A tile's ROIs are listed once for all channels, by one `AND` of a row's and a column's bit masks
//! for each 32 ROIs. The pass over the channels then visits no ROI that misses the tile.
//!
//! The forward pass has no teams. Bins are seldom four cells wide on the maps that detectors pool
//! from, and only the device knows their sizes. Position-sensitive pooling runs on the same
//! kernels, where `by_position` gives each bin planes of its own.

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
/// y2. The result is `[K, C, height, width]`. Any of N, C, H, W and K may be 0. A tracked `input`
/// gets a gradient, and `rois` gets none.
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
///
/// # The bins
///
/// The geometry is computed in double precision on every device. So any finite box is valid,
/// however large, distant or inverted. Along each axis, with P bins:
///
/// ```text
/// pad = (x2 − x1 + 1) · pad_ratio
/// a   = round((x1 − pad) · spatial_scale)        halves round away from zero
/// e   = round((x2 + pad) · spatial_scale)
/// L   = max(e − a + 1, 1)
/// bin p = [a + ⌊p·L/P⌋, a + ⌈(p + 1)·L/P⌉)       clipped to the map
/// ```
///
/// The edges are exact integers. torchvision computes them in `f32`, and takes one cell too many at
/// some lengths, such as 57. An empty bin gives 0.
///
/// # Invalid rows
///
/// A row is invalid if a value is not finite, or if its image index is not a whole number below N.
/// Its output is zeros and it passes no gradient. The other rows are unaffected.
///
/// The device finds such rows as it works, so the check adds no wait. It counts them in
/// [`Gpu::invalid_roi_count`](crate::Gpu::invalid_roi_count), and warns. [`RoiPool::strict`] makes
/// them an error.
///
/// # Limits
///
/// A map or a result that is larger than one binding or buffer is split. Tracked max pooling keeps
/// one index for each output until its backward pass.
///
/// The host does not see the boxes, so it plans as if any bin could cover the whole map. That costs
/// time on a very large map, so crop such a map to the boxes first.
///
/// - The forward pass takes the map in parts of at most
///   [`Limits::loop_steps`](crate::Limits::loop_steps) cells. Each part is a launch over all the
///   outputs, however small the boxes are.
/// - The number of submissions grows with ROIs × channels × the cells of one image, in both passes.
///   That product may be about 10¹³ on a software driver, and more on a GPU. Past it, the call
///   gives [`Error::TooLarge`](crate::Error::TooLarge).
pub fn roi_pool(input: &Tensor, rois: &Tensor, options: RoiPool) -> Result<Tensor> {
    pool(Call::new("roi_pool", input.gpu()), input, rois, options.0)
}

/// Resamples each box of a feature map into a grid of bins, as Mask R-CNN does.
///
/// The definition is torchvision's. The corners are scaled. Then [`aligned`](RoiAlign::aligned)
/// subtracts 0.5, and otherwise each side is made at least 1. A bin is the mean of bilinear samples
/// at the centres of a grid of sub-cells.
///
/// - A sample outside [−1, size] counts as 0, and the others are clamped to the map.
/// - With P bins, the adaptive number of samples is ⌈side / P⌉ along each axis, with no cap. So a
///   side of 0 or less gives zeros, while a fixed ratio samples an inverted box backwards.
/// - A bin reads each cell at most once, so the time is bounded by the map's size.
/// - A cell with no weight is left out, even if it holds a NaN or an infinity.
///
/// Shapes, gradients, invalid rows and limits are as for [`roi_pool`]. A side of the map is at most
/// 2²⁴. With a fixed [`sampling_ratio`](RoiAlign::sampling_ratio), a large map does not slow the
/// forward pass.
///
#[doc = example!(
    "let features = Tensor::zeros(&gpu, [1, 2, 12, 16])?;",
    "let rois = Tensor::from_slice(&gpu, [1, 5], &[0.0f32, 10.0, 10.0, 90.0, 70.0])?;",
    "let options = ops::RoiAlign::new(7).spatial_scale(1.0 / 16.0).sampling_ratio(2).aligned(true);",
    "assert_eq!(ops::roi_align(&features, &rois, options)?.shape(), [1, 2, 7, 7]);",
)]
pub fn roi_align(input: &Tensor, rois: &Tensor, options: RoiAlign) -> Result<Tensor> {
    pool(Call::new("roi_align", input.gpu()), input, rois, options.0)
}

/// The gradient of [`roi_pool`]'s `input`, from `grad_output` of shape `[K, C, height, width]`.
///
/// It has the bits of a tracked call's gradient. Max pooling finds its maxima in `input` again.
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
///
/// It has the bits of a tracked call's gradient.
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

//! The operators.
//!
//! Each takes tensors of one device and returns a new one. It checks its arguments, records the
//! work and returns without waiting. If an input is [tracked](crate::Tensor::tracked), so is the
//! result. The `*_backward*` functions give the same gradients with no graph.

mod axis;
mod backward;
mod batch_norm;
mod conv;
mod crf;
mod crops;
mod each;
mod elementwise;
#[cfg(feature = "onnx")]
mod grouped_nms;
pub(crate) mod index;
mod linear;
mod loss;
mod matmul;
mod nms;
pub(crate) mod normalize;
pub(crate) mod optimize;
mod pool;
mod prelu;
pub(crate) mod random;
mod reduce;
pub(crate) mod resize;
mod roi;
pub(crate) mod rotated;
mod scan;
mod size;
#[cfg(feature = "onnx")]
pub(crate) mod sliding;
mod softmax;
mod sort;
#[cfg(feature = "onnx")]
mod within;

pub use batch_norm::{BatchNormStats, fold_batch_norm};
#[cfg(feature = "internals")]
pub(crate) use conv::forced;
pub use conv::{
    Conv2d, ConvTranspose2d, conv_transpose2d, conv_transpose2d_backward_input,
    conv_transpose2d_backward_weight, conv2d, conv2d_backward_bias, conv2d_backward_input,
    conv2d_backward_weight,
};
pub use crf::{DenseCrf, RefineMask, RefinedMask, RoughMask, dense_crf, refine_mask};
pub use crops::resized_crops;
pub(crate) use elementwise::Binary;
#[cfg(any(feature = "onnx", feature = "internals"))]
pub(crate) use elementwise::Unary;
#[cfg(feature = "onnx")]
pub(crate) use elementwise::broadcast_shape;
pub use elementwise::{
    Activation, Comparison, Operand, abs, add, cast, clamp, compare, div, exp, log, maximum,
    minimum, mul, relu, select, sigmoid, silu, sqrt, sub,
};
#[cfg(feature = "onnx")]
pub(crate) use grouped_nms::{BoxForm, GroupedNms};
pub use index::{broadcast_to, concat, crop, gather, permute, slice, top_k};
pub use linear::linear;
pub use loss::{
    BinaryCrossEntropy, CrossEntropy, Reduction, SmoothL1, binary_cross_entropy, cross_entropy,
    smooth_l1,
};
pub use matmul::matmul;
pub(crate) use nms::MAX_BOXES;
pub use nms::{Nms, NmsRotated, Overlap, RotatedOverlap, nms, nms_rotated};
pub use pool::{Pool2d, avg_pool2d, global_avg_pool2d, max_pool2d};
pub use prelu::prelu;
pub(crate) use reduce::sum_to;
#[cfg(any(feature = "onnx", feature = "internals"))]
pub(crate) use reduce::{Extreme, Reduce};
pub use reduce::{argmax, max, mean, mean_all, min, sum, sum_all};
pub use resize::{Resize, resize};
#[cfg(feature = "onnx")]
pub(crate) use roi::roi_align_max;
pub use roi::{
    PoolMode, RoiAlign, RoiAlignRotated, RoiPool, roi_align, roi_align_backward, roi_align_rotated,
    roi_align_rotated_backward, roi_pool, roi_pool_backward,
};
pub(crate) use rotated::IOU_WORK;
pub use rotated::{AngleDirection, AngleUnit, Angles, box_iou, box_iou_rotated};
pub use size::{Padding, Size2d};
pub use softmax::{log_softmax, softmax};
#[cfg(feature = "onnx")]
pub(crate) use within::within;

/// Every variant of every operator's kernels.
pub(crate) fn kernels() -> Vec<crate::gpu::Kernel> {
    let mut kernels = Vec::new();
    kernels.extend(elementwise::kernels());
    kernels.extend(conv::kernels());
    kernels.extend(axis::kernels());
    kernels.extend(loss::kernels());
    kernels.push(batch_norm::fold_kernel());
    kernels.extend(normalize::kernels());
    kernels.extend(optimize::kernels());
    kernels.extend(random::kernels());
    kernels.extend(pool::kernels());
    kernels.extend(roi::kernels());
    kernels.extend(rotated::kernels());
    kernels.extend(nms::kernels());
    kernels.extend(crf::kernels());
    kernels.extend(scan::kernels());
    kernels.extend(sort::kernels());
    kernels.extend(prelu::kernels());
    kernels.extend(index::kernels());
    kernels.push(resize::resample_kernel());
    #[cfg(feature = "onnx")]
    kernels.extend(sliding::kernels().into_iter().chain([grouped_nms::corners_kernel()]));
    kernels.push(crops::crops_kernel());
    #[cfg(feature = "onnx")]
    kernels.push(within::within_kernel());
    kernels
}

//! The operators.
//!
//! Each takes tensors of one device and returns a new one. It checks its arguments and records the
//! work. One that also waits for the device, such as [`nms`], says so.
//!
//! If an input is [tracked](crate::Tensor::tracked), so is the result. The `*_backward*` functions
//! give the same gradients with no graph. Where a tracked argument gets no gradient, the call warns
//! or the backward pass fails.

/// A rustdoc example of these lines, with `ops`, `Tensor` and a `gpu` at hand.
macro_rules! example {
    ($($line:expr),* $(,)?) => {
        concat!(
            "```\n# use inbounds::{Gpu, Tensor, ops};\n# let gpu = Gpu::new()?;\n",
            $($line, "\n",)*
            "# Ok::<(), inbounds::Error>(())\n```"
        )
    };
}

mod attention;
mod axis;
mod backward;
pub(crate) mod conv;
mod crf;
mod crops;
mod each;
pub(crate) mod elementwise;
mod generate;
pub(crate) mod index;
mod linear;
mod loss;
mod matmul;
pub(crate) mod matrices;
mod nms;
pub(crate) mod normalize;
pub(crate) mod optimize;
pub(crate) mod part;
#[doc(hidden)]
pub mod passes;
mod pool;
mod prelu;
#[doc(hidden)]
pub mod primitives;
mod product;
pub(crate) mod random;
pub(crate) mod reduce;
pub(crate) mod resize;
mod roi;
pub(crate) mod rotated;
mod sampler;
mod scan;
mod size;
mod softmax;
mod sort;
mod strips;
mod teams;
mod window_teams;

pub use attention::{Attention, attention};
#[allow(unused_imports, reason = "only ONNX models call it")]
pub(crate) use attention::{AttentionViews, EmptyRows, MaskedFill, attend};
pub use conv::{
    Conv2d, ConvTranspose2d, conv_transpose2d, conv_transpose2d_backward_input,
    conv_transpose2d_backward_weight, conv2d, conv2d_backward_bias, conv2d_backward_input,
    conv2d_backward_weight,
};
pub use crf::{
    CrfKernel, CrfNormalization, DenseCrf, MeanField, RefineMask, RefinedMask, RoughMask,
    dense_crf, refine_mask,
};
pub use crops::resized_crops;
pub use elementwise::{
    Activation, Comparison, Operand, abs, add, atan, cast, ceil, clamp, compare, cos, div, elu,
    erf, exp, floor, fmod, gelu, gelu_tanh, hardsigmoid, hardswish, isinf, isnan, leaky_relu, log,
    logical_and, logical_not, logical_or, logical_xor, maximum, minimum, mish, mul, neg, pow,
    reciprocal, relu, remainder, round, round_to_f16, select, sigmoid, sign, silu, sin, softplus,
    softsign, sqrt, sub, tanh,
};
pub(crate) use elementwise::{Binary, Function, Unary, broadcast_shape};
#[allow(unused_imports, reason = "only ONNX models call it")]
pub(crate) use generate::tabulate;
pub use generate::{arange, one_hot};
pub(crate) use index::Strided;
pub use index::{
    PadMode, ScatterMode, SortOrder, broadcast_to, concat, crop, flip, gather, gather_along,
    gather_nd, nonzero, pad, permute, pixel_shuffle, pixel_unshuffle, scatter, scatter_nd, slice,
    slice_step, sort, split, stack, tile, top_k, tril, triu,
};
pub use linear::linear;
pub use loss::{
    BinaryCrossEntropy, BoxIouLoss, CrossEntropy, DiceLoss, Reduction, SigmoidFocalLoss, SmoothL1,
    binary_cross_entropy, binary_dice_loss, box_iou_loss, complete_box_iou_loss, cross_entropy,
    dice_loss, distance_box_iou_loss, generalized_box_iou_loss, sigmoid_focal_loss, smooth_l1,
    weighted_cross_entropy,
};
pub use matmul::matmul;
pub(crate) use nms::MAX_BOXES;
pub use nms::{Nms, NmsRotated, Overlap, RotatedOverlap, nms, nms_rotated};
pub use normalize::{BatchNormStats, Norm, fold_batch_norm, group_norm, instance_norm, layer_norm};
pub use pool::{Pool2d, avg_pool2d, global_avg_pool2d, max_pool2d, max_pool2d_with_indices};
pub use prelu::prelu;
pub(crate) use product::{Epilogue, packed_weight, product};
pub use random::{rand, randn};
pub(crate) use reduce::sum_to;
pub use reduce::{
    argmax, argmin, logsumexp, max, mean, mean_all, min, prod, sum, sum_all, vector_norm,
};
pub use resize::{Resize, resize};
pub use roi::{
    PoolMode, PsRoiAlign, PsRoiPool, RoiAlign, RoiAlignRotated, RoiPool, ps_roi_align, ps_roi_pool,
    roi_align, roi_align_backward, roi_align_max, roi_align_rotated, roi_align_rotated_backward,
    roi_pool, roi_pool_backward, roi_pool_with_indices,
};
pub(crate) use rotated::IOU_WORK;
pub use rotated::{AngleDirection, AngleUnit, Angles, box_iou, box_iou_rotated};
pub use sampler::{
    DeformConv2d, GridSample, SampleMode, SamplePadding, deform_conv2d, deformable_attention,
    grid_sample,
};
pub use scan::cumsum;
pub use size::{Padding, Size2d};
pub use softmax::{log_softmax, softmax};

/// Every variant of every operator's kernels.
pub(crate) fn kernels() -> Vec<crate::gpu::Kernel> {
    let mut kernels = Vec::new();
    kernels.extend(elementwise::kernels());
    kernels.extend(conv::kernels());
    kernels.extend(product::kernels());
    kernels.extend(attention::kernels());
    kernels.extend(axis::kernels());
    kernels.extend(loss::kernels());
    kernels.extend(teams::variants([softmax::normalizer_kernel()]));
    kernels.extend(normalize::kernels());
    kernels.extend(optimize::kernels());
    kernels.extend(random::kernels());
    kernels.extend(pool::kernels());
    kernels.extend(roi::kernels());
    kernels.extend(rotated::kernels());
    kernels.extend(sampler::kernels());
    kernels.extend(nms::kernels());
    kernels.extend(crf::kernels());
    kernels.extend(scan::kernels());
    kernels.extend(sort::kernels());
    kernels.extend(prelu::kernels());
    kernels.extend(index::kernels());
    kernels.push(resize::resample_kernel());
    kernels.extend(teams::variants([crops::crops_kernel()]));
    kernels
}

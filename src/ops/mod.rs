//! The operators, each with its gradient.
//!
//! ```
//! use inbounds::ops::{self, Activation, Conv2d, CrossEntropy};
//! use inbounds::{Gpu, Tensor};
//!
//! let gpu = Gpu::new()?;
//! let images = ops::randn(&gpu, [2, 3, 8, 8], 1)?;
//! let weight = ops::randn(&gpu, [4, 3, 3, 3], 2)?.tracked();
//! let labels = Tensor::from_slice(&gpu, [2], &[0, 3])?;
//!
//! let options = Conv2d::new().padding(1).activation(Activation::Relu);
//! let features = ops::conv2d(&images, &weight, None, options)?;
//! let logits = ops::mean(&features, [2, 3])?;
//! let gradients = ops::cross_entropy(&logits, &labels, CrossEntropy::new())?.backward()?;
//! assert_eq!(gradients.get(&weight).unwrap().shape(), [4, 3, 3, 3]);
//! # Ok::<(), inbounds::Error>(())
//! ```
//!
//! # The families
//!
//! The first operator of each row has the rules that the row shares. The common operators are also
//! methods of [`Tensor`](crate::Tensor).
//!
//! | Family | Operators |
//! |---|---|
//! | Convolution | [`conv2d`], [`conv_transpose2d`] |
//! | Matrix products | [`fn@matmul`], [`fn@linear`], [`fn@attention`] |
//! | Pooling | [`max_pool2d`], [`max_pool2d_with_indices`], [`avg_pool2d`], [`global_avg_pool2d`] |
//! | Normalisation | [`layer_norm`], [`group_norm`], [`instance_norm`], [`fold_batch_norm`] |
//! | Softmax | [`fn@softmax`], [`log_softmax`] |
//! | Activations | [`relu`], [`leaky_relu`], [`fn@prelu`], [`elu`], [`sigmoid`], [`hardsigmoid`], [`silu`], [`hardswish`], [`mish`], [`gelu`], [`gelu_tanh`], [`tanh`], [`softplus`], [`softsign`] |
//! | Arithmetic | [`add`], [`sub`], [`mul`], [`div`], [`pow`], [`remainder`], [`fmod`], [`minimum`], [`maximum`], [`clamp`], [`neg`], [`abs`], [`sign`], [`reciprocal`] |
//! | Functions | [`exp`], [`fn@log`], [`sqrt`], [`sin`], [`cos`], [`atan`], [`erf`] |
//! | Rounding and casts | [`cast`], [`floor`], [`ceil`], [`round`], [`round_to_f16`] |
//! | Conditions | [`compare`], [`select`], [`isnan`], [`isinf`], [`logical_and`], [`logical_or`], [`logical_xor`], [`logical_not`] |
//! | Reductions | [`sum`], [`sum_all`], [`mean`], [`mean_all`], [`max`], [`min`], [`argmax`], [`argmin`], [`prod`], [`logsumexp`], [`vector_norm`], [`cumsum`] |
//! | Class losses | [`cross_entropy`], [`weighted_cross_entropy`], [`binary_cross_entropy`], [`sigmoid_focal_loss`], [`dice_loss`], [`binary_dice_loss`] |
//! | Box losses | [`smooth_l1`], [`box_iou_loss`], [`generalized_box_iou_loss`], [`distance_box_iou_loss`], [`complete_box_iou_loss`] |
//! | Slicing and joining | [`fn@slice`], [`slice_step`], [`split`], [`crop`], [`fn@concat`], [`stack`] |
//! | Rearranging | [`permute`], [`flip`], [`broadcast_to`], [`tile`], [`pad`], [`pixel_shuffle`], [`pixel_unshuffle`], [`tril`], [`triu`] |
//! | Indexing | [`gather`], [`gather_along`], [`gather_nd`], [`scatter`], [`scatter_nd`], [`nonzero`] |
//! | Sorting | [`top_k`], [`fn@sort`] |
//! | Resizing | [`fn@resize`], [`resized_crops`] |
//! | Sampling at learned positions | [`grid_sample`], [`deform_conv2d`], [`deformable_attention`] |
//! | Regions | [`roi_pool`], [`roi_pool_with_indices`], [`roi_align`], [`roi_align_max`], [`roi_align_rotated`], [`ps_roi_pool`], [`ps_roi_align`] |
//! | Boxes | [`fn@nms`], [`nms_rotated`], [`box_iou`], [`box_iou_rotated`] |
//! | Dense CRF | [`dense_crf`], [`refine_mask`], [`MeanField`] |
//! | New tensors | [`arange`], [`one_hot`], [`rand`], [`randn`] |
//!
//! # Conventions
//!
//! - **Calls.** An operator takes tensors of one device, checks its arguments, records the work and
//!   returns. One that also waits for the device, such as [`fn@nms`], says so. Every operator takes
//!   an empty batch, and splits work that is too large for one launch.
//! - **Results** are new tensors. Where no element has to move, a result shares its input's memory.
//!   Results and gradients repeat bit for bit on one device.
//! - **Types.** Tensors hold `f32` unless an operator says otherwise. Labels, indices and
//!   conditions are `i32`, and a condition is true where it is not 0. Operators that only move or
//!   sort elements take either type. Types never mix: [`cast`] one operand.
//! - **`i32` never wraps.** An overflow, a division by zero and a cast that does not fit are
//!   errors.
//! - **Images** are `[N, C, H, W]`. A size is `[height, width]`, or one number for both: see
//!   [`Size2d`] and [`Padding`].
//! - **Axes** count from 0. The methods of `Tensor` also take negative axes, and can keep reduced
//!   ones.
//! - **Broadcasting** follows NumPy: counted from the last axis, sizes must be equal or 1.
//! - **A box** is x1, y1, x2, y2, and its area is (x2 − x1)(y2 − y1).
//! - **A rotated box** is cx, cy, w, h, angle. Every call states the unit and the direction, as
//!   [`Angles`].
//! - **An ROI** is an image's index in the batch, and then a box. So ROIs are `[K, 5]`, or `[K, 6]`
//!   if they are rotated.
//!
//! # Gradients
//!
//! If an input is [tracked](crate::Tensor::tracked), so is an `f32` result. Every `f32` input gets
//! a gradient unless its operator says otherwise. Where a tracked argument gets none, the call
//! warns or the backward pass fails. The `*_backward*` functions give the same gradients with no
//! graph.
//!
//! # Errors
//!
//! A bad shape or option is an error at once, which names the operator and the values. So is a size
//! past an operator's limit, as [`Error::TooLarge`](crate::Error::TooLarge).
//!
//! Only the device can find a bad value, such as a label or an index out of range. That gives
//! [`Error::InvalidData`](crate::Error::InvalidData) when the result, or anything computed from it,
//! is read. Other tensors are unaffected.
//!
//! # Accuracy
//!
//! Results match their definitions in `f64` to within 10⁻⁴ of the largest value, or of 1 if that is
//! larger. Terms that cancel leave an error in proportion to the terms, not to their sum.
//! [Winograd's method](Conv2d::winograd) and [`Precision::F16`](crate::Precision::F16) have bounds
//! of their own.
//!
//! WGSL promises less than IEEE 754, so a device may count subnormal operands and results as 0.
//! These hold on every device:
//!
//! | Promise | Operators |
//! |---|---|
//! | Quotients and square roots are correctly rounded. A subnormal quotient is 0 | [`div`], [`reciprocal`], [`sqrt`] |
//! | A power that `f32` holds is exact, and so is any remainder | [`pow`], [`remainder`], [`fmod`] |
//! | A mean is its sum, divided with correct rounding | [`mean`], the average pools, [`resized_crops`], the losses |
//! | An IoU is its two areas, divided with correct rounding | [`box_iou`] |
//! | Logits of any size keep their differences. A certain class has a probability of 1 and a loss of 0 | [`fn@softmax`], [`log_softmax`], [`cross_entropy`] |
//! | A result stays within its range, and reaches the ends exactly | [`sigmoid`], [`tanh`] |
//! | The rules for NaN and infinity hold for computed values too: a fused ReLU keeps a NaN | All |
//!
//! So a whole quotient or power is not off by one after [`floor`], [`ceil`] or [`cast`]. ROI
//! average pooling, ROI align and [`fn@resize`] multiply by rounded weights, so a result that
//! should be whole may be a unit in the last place off. So may that of a crop whose pixels are
//! split between launches.
//!
//! # Memory
//!
//! Beside its inputs and results, a call needs at most a quarter of the device's
//! [budget](crate::GpuOptions::memory_budget), or of its heap if none is set. An operator whose
//! scratch cannot be cut to fit that says how much it needs. A backward pass also holds the
//! gradients between its operators.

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
mod pool;
mod prelu;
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
#[doc(hidden)]
pub mod unstable;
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

//! The parts of a detector, for upright and rotated boxes alike.
//!
//! A two-stage detector needs five calls, each for a whole batch: [`anchors`], [`anchor_targets`],
//! [`proposals`], [`roi_targets`] and [`detections`]. The steps that they are made of are public
//! too.
//!
//! | In shapes | Counts |
//! |---|---|
//! | `D` | The values of a box: 4 or 5, by its [`BoxFormat`] |
//! | `B`, `N` | Images, and anchors |
//! | `K` | ROIs. Each is a box after the index of its image, as the ROI operators take them |
//! | `C` | Classes, with the background, which is class 0 |
//!
//! Sizes are `[height, width]`.
//!
//! # A training step
//!
//! ```
//! use inbounds::detection::*;
//! use inbounds::ops::{self, BinaryCrossEntropy, CrossEntropy, SmoothL1};
//! # use inbounds::{Gpu, Result, Tensor};
//!
//! # let gpu = Gpu::new()?;
//! # let objectness_map = Tensor::zeros(&gpu, [1, 3, 4, 4])?;
//! # let delta_map = Tensor::zeros(&gpu, [1, 12, 4, 4])?;
//! # let head = |rois: &Tensor| -> Result<(Tensor, Tensor)> {
//! #     let rows = rois.shape()[0];
//! #     Ok((Tensor::zeros(&gpu, [rows, 3])?, Tensor::zeros(&gpu, [rows, 12])?))
//! # };
//! let (sizes, seed, coder) = ([[64, 64]], 1, BoxCoder::new(BoxFormat::Upright));
//! let grid = anchors(&gpu, [4, 4], &Anchors::new(16, &[32.0], &[0.5, 1.0, 2.0]))?;
//! // One image, with one object of class 2.
//! let truth = Truth::new(&gpu, BoxFormat::Upright, 3, [([8.0, 24.0, 40.0, 56.0], [2])])?;
//!
//! // The proposal head gives maps of [B, A, H, W] and [B, A * 4, H, W].
//! let (logits, deltas) = (per_anchor(&objectness_map, 1)?, per_anchor(&delta_map, 4)?);
//! let t = anchor_targets(&grid, &truth, Matcher::new(0.3, 0.7), Sampler::new(16, 0.5, seed), coder)?;
//! # assert_eq!((t.len(), t.positives), (16, 1));
//! let objectness_loss =
//!     ops::binary_cross_entropy(&t.sampled(&logits)?, &t.weights, BinaryCrossEntropy::new())?;
//! let anchor_loss =
//!     ops::smooth_l1(&t.sampled(&deltas)?, &t.deltas, SmoothL1::new().weights(&t.weights))?;
//!
//! let rois = proposals(&grid, &logits, &deltas, &sizes, coder, Selection::new(0.7, 20))?.rois;
//! let t = roi_targets(&rois, &truth, Matcher::new(0.5, 0.5), Sampler::new(8, 0.25, seed), coder)?;
//!
//! // The ROI head gives [S, C] and [S, C * 4].
//! let (logits, deltas) = head(&t.rois)?;
//! let class_loss = ops::cross_entropy(&logits, &t.labels, CrossEntropy::new())?;
//! let box_loss =
//!     ops::smooth_l1(&t.of_class(&deltas)?, &t.deltas, SmoothL1::new().weights(&t.weights))?;
//!
//! // To detect, run the head on the proposals themselves.
//! let (logits, deltas) = head(&rois)?;
//! let selection = Selection::new(0.5, 100).min_score(0.05);
//! let objects = detections(&rois, &ops::softmax(&logits, 1)?, &deltas, &sizes, coder, selection)?;
//! for object in &objects.to_vec()?[0] {
//!     println!("class {} at {:?}: {}", object.label, object.coordinates, object.score);
//! }
//! # Ok::<(), inbounds::Error>(())
//! ```
//!
//! For any number of images, [`anchor_targets`] and [`roi_targets`] wait for the device once,
//! [`proposals`] twice and [`detections`] three times. The host sees only which boxes were chosen.
//! A batch has at most 2²⁴ images.
//!
//! Only [`per_anchor`], [`decode_boxes`] and the methods of [`Targets`] pass gradients on. A
//! backward pass through [`encode_boxes`] or [`clip_boxes`] is an error, so a loss on their results
//! cannot silently train nothing.
//!
//! # Bad and missing data
//!
//! | Input | Result |
//! |---|---|
//! | An image with no objects | Only negatives |
//! | No proposals | `rois` is `[0, 1 + D]`. `roi_targets` then samples the true boxes, or nothing. The mean of no losses is 0 |
//! | A box with no area, inverted or not finite | It is ignored as an anchor or ROI, matches nothing as a true box, encodes to zeros, and is never proposed or detected |
//! | A value that is not finite, in `decode_boxes` or `clip_boxes` | A row of NaN |
//! | A label outside 1 to `C` − 1 | `Truth::new` names the image, the object and the label |
//! | An ROI whose image index is not a whole number below `B` | `Error::InvalidData` names the row and the index |

mod anchors;
mod clip;
mod coder;
mod detections;
mod format;
mod matcher;
mod proposals;
mod sampler;
mod selection;
mod targets;
mod truth;

pub use anchors::{Anchors, anchors, per_anchor};
pub use clip::clip_boxes;
pub use coder::{BoxCoder, decode_boxes, encode_boxes};
pub use detections::{Detection, Detections, detections};
pub use format::BoxFormat;
pub use matcher::{Matcher, Matches, match_boxes};
pub use proposals::{Proposals, proposals};
pub use sampler::{Sampler, sample_boxes};
pub use selection::Selection;
pub use targets::{Targets, anchor_targets, roi_targets};
pub use truth::Truth;

/// Every variant of this module's kernels.
pub(crate) fn kernels() -> Vec<crate::gpu::Kernel> {
    let mut kernels = vec![anchors::anchors_kernel(), clip::clip_kernel(), sampler::draw_kernel()];
    kernels.extend([proposals::propose_kernel(), detections::detect_kernel()]);
    kernels.extend(coder::kernels());
    kernels.extend([false, true].into_iter().flat_map(matcher::kernels));
    kernels
}

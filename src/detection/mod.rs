//! The parts of a detector, for upright and rotated boxes alike.
//!
//! A two-stage detector needs five calls, each for a whole batch: [`anchors`], [`anchor_targets`],
//! [`proposals`], [`roi_targets`] and [`detections`]. The steps that they are made of are public
//! too. In the shapes, `D` is the [`BoxFormat`]'s 4 or 5 columns, `B` counts images, and `C` counts
//! classes with the background, which is class 0.
//!
//! Only [`per_anchor`], [`decode_boxes`] and the methods of [`Targets`] pass gradients on. A
//! backward pass through [`encode_boxes`] or [`clip_boxes`] is an error.
//!
//! ```
//! use inbounds::Gpu;
//! use inbounds::detection::{self, Anchors, BoxCoder, BoxFormat, Matcher, Sampler, Truth};
//!
//! let gpu = Gpu::new()?;
//! let anchors = detection::anchors(&gpu, [8, 8], &Anchors::new(16, &[32.0], &[0.5, 1.0, 2.0]))?;
//! // One image, with one object of class 2.
//! let truth = Truth::new(&gpu, BoxFormat::Upright, 3, [([24.0, 40.0, 56.0, 72.0], [2])])?;
//!
//! let (matcher, sampler) = (Matcher::new(0.3, 0.7), Sampler::new(16, 0.5, 1));
//! let coder = BoxCoder::new(BoxFormat::Upright);
//! let targets = detection::anchor_targets(&anchors, &truth, matcher, sampler, coder)?;
//! assert_eq!((targets.len(), targets.positives), (16, 1));
//! # Ok::<(), inbounds::Error>(())
//! ```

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

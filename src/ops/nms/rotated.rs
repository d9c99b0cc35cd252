//! Non-maximum suppression of rotated boxes.

use super::overlap::{Criterion, Measure, RotatedOverlap};
use crate::gpu::Call;
use crate::ops::Angles;
use crate::{Result, Tensor};

/// The options of [`nms_rotated`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct NmsRotated<'a> {
    threshold: f64,
    angles: Angles,
    overlap: RotatedOverlap,
    fast: bool,
    classes: Option<&'a Tensor>,
}

impl<'a> NmsRotated<'a> {
    /// Suppresses a box whose overlap with a kept one is strictly above `iou_threshold`.
    pub fn new(iou_threshold: impl Into<f64>, angles: Angles) -> Self {
        let (threshold, overlap) = (iou_threshold.into(), RotatedOverlap::Union);
        Self { threshold, angles, overlap, fast: false, classes: None }
    }

    /// The class of each box, `[N]`, as any `i32` values. Only boxes of one class suppress each
    /// other.
    pub fn classes(self, classes: &'a Tensor) -> Self {
        Self { classes: Some(classes), ..self }
    }

    /// How overlap is measured. The default is [`RotatedOverlap::Union`].
    pub fn overlap(self, overlap: RotatedOverlap) -> Self {
        Self { overlap, ..self }
    }

    /// Follows the rule called Fast NMS, as ultralytics does: a box is suppressed by any earlier
    /// one, kept or not, that overlaps it by the threshold or more. Off by default.
    ///
    /// It is another rule, not a quicker way to the same result. Boxes that do not overlap never
    /// suppress each other, even at a threshold of 0.
    pub fn fast(self, fast: bool) -> Self {
        Self { fast, ..self }
    }
}

/// As [`nms`](super::nms), for rotated `boxes` of `[N, 5]`, as cx, cy, w, h, angle.
///
/// It has the order, the limit and the waits of `nms`, and needs about 150 bytes for each box. A
/// box with a NaN score or a value that is not finite is dropped. One with a side of 0 or less
/// overlaps nothing.
///
/// Overlaps are as precise as those of [`box_iou_rotated`](crate::ops::box_iou_rotated), so one
/// within 10⁻⁵ of the threshold may fall on either side. A simple tie, such as 7/10 against 0.7,
/// counts as equal.
///
/// These options give the results of ultralytics' oriented detectors:
///
#[doc = example!(
    "use inbounds::ops::{AngleDirection, AngleUnit, Angles, NmsRotated, RotatedOverlap};",
    "",
    "let angles = Angles::new(AngleUnit::Radians, AngleDirection::Clockwise);",
    "let options = NmsRotated::new(0.7, angles).overlap(RotatedOverlap::Gaussian).fast(true);",
    "let rows = [[50.0f32, 40.0, 30.0, 10.0, 0.3], [51.0, 40.0, 30.0, 10.0, 0.3]];",
    "let boxes = Tensor::from_slice(&gpu, [2, 5], rows.as_flattened())?;",
    "let scores = Tensor::from_slice(&gpu, [2], &[0.8f32, 0.9])?;",
    "assert_eq!(ops::nms_rotated(&boxes, &scores, options)?.to_vec::<i32>()?, [1]);",
)]
pub fn nms_rotated(boxes: &Tensor, scores: &Tensor, options: NmsRotated<'_>) -> Result<Tensor> {
    let NmsRotated { threshold, angles, overlap, fast, classes } = options;
    let criterion = Criterion { measure: Measure::Rotated(overlap, angles), threshold, fast };
    super::keep(Call::new("nms_rotated", boxes.gpu()), boxes, scores, classes, criterion)
}

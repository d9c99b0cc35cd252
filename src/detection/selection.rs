//! What proposals and detections share: their options, and NMS over a batch.

use super::format::MAX_IMAGES;
use super::{BoxCoder, BoxFormat};
use crate::gpu::{Call, Job, Storage};
use crate::ops::{self, MAX_BOXES, Nms, NmsRotated};
use crate::{Result, Tensor};

/// Which boxes [`proposals`](super::proposals) and [`detections`](super::detections) keep.
///
/// Both decode and clip the boxes, drop those that are too small or not finite, run NMS, and keep
/// each image's best. `proposals` runs NMS within each level, and `detections` within each class.
/// At most 1,048,576 boxes of a batch may enter it.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Selection<'a> {
    iou_threshold: f64,
    count: usize,
    min_size: f64,
    min_score: f64,
    pub(super) candidates: Option<usize>,
    pub(super) levels: Option<&'a [usize]>,
}

impl<'a> Selection<'a> {
    /// Keeps the best `count` boxes of each image that survive NMS at `iou_threshold`.
    pub fn new(iou_threshold: impl Into<f64>, count: usize) -> Self {
        Self {
            iou_threshold: iou_threshold.into(),
            count,
            min_size: 0.0,
            min_score: f64::NEG_INFINITY,
            candidates: None,
            levels: None,
        }
    }

    /// Drops a box that has a shorter side than this once clipped. One with no area always goes.
    pub fn min_size(self, pixels: impl Into<f64>) -> Self {
        Self { min_size: pixels.into(), ..self }
    }

    /// Drops a box unless its score is above this. A score of NaN or minus infinity never is.
    pub fn min_score(self, score: impl Into<f64>) -> Self {
        Self { min_score: score.into(), ..self }
    }

    /// Looks only at this many of the best anchors of each image and level. A NaN score takes up
    /// one of those places. Only `proposals` accepts this.
    pub const fn candidates(self, count: usize) -> Self {
        Self { candidates: Some(count), ..self }
    }

    /// Gives the number of anchors of each feature map, in order. Each level gets its own
    /// candidates, and suppresses only its own boxes. By default all are one level. Only
    /// `proposals` accepts this.
    pub const fn levels(self, anchors_per_level: &'a [usize]) -> Self {
        Self { levels: Some(anchors_per_level), ..self }
    }

    /// How many of a level's `anchors` are looked at in each image.
    pub(super) fn candidates_among(self, anchors: usize) -> usize {
        self.candidates.unwrap_or(anchors).min(anchors)
    }

    pub(super) fn check(self, call: Call<'_>) -> Result<()> {
        let Self { iou_threshold, min_size, min_score, .. } = self;
        for (name, value) in [("iou_threshold", iou_threshold), ("min_size", min_size)] {
            if !(0.0..=f32::MAX.into()).contains(&value) {
                let message = format!("{name} is {value}, but must be finite and at least 0");
                return Err(call.bad_argument(message));
            }
        }
        match min_score.is_nan() {
            true => Err(call.bad_argument("min_score is NaN, but must be a number")),
            false => Ok(()),
        }
    }

    /// Sets the parameters that `shaders/detection/candidate.wgsl` needs.
    pub(super) fn describe<const N: usize>(self, job: Job<'_, N>, coder: BoxCoder) -> Job<'_, N> {
        job.param("format", coder.format())
            .param("coder", coder)
            .param("min_size", self.min_size as f32)
            .param("min_score", self.min_score as f32)
    }

    /// The rows of `boxes` that no box of their own group suppresses, by falling score.
    pub(super) fn suppress(
        self,
        format: BoxFormat,
        boxes: &Tensor,
        scores: &Tensor,
        groups: &Tensor,
    ) -> Result<Vec<i32>> {
        let threshold = self.iou_threshold;
        let kept = match format {
            BoxFormat::Upright => ops::nms(boxes, scores, Nms::new(threshold).classes(groups)),
            BoxFormat::Rotated(angles) => {
                ops::nms_rotated(boxes, scores, NmsRotated::new(threshold, angles).classes(groups))
            }
        };
        kept?.to_vec()
    }

    /// The first `count` of the `kept` rows of each image in turn, and how many each image has.
    pub(super) fn first_of_each(
        self,
        kept: &[i32],
        images: usize,
        image_of: impl Fn(usize) -> usize,
    ) -> (Vec<usize>, Vec<usize>) {
        let mut lists = vec![Vec::new(); images];
        for row in kept.iter().map(|&row| row as usize) {
            let list = &mut lists[image_of(row)];
            list.extend((list.len() < self.count).then_some(row));
        }
        (lists.concat(), lists.iter().map(Vec::len).collect())
    }
}

/// Checks that NMS takes this `count` of boxes. `remedy` says how to give it fewer.
pub(super) fn check_count(call: Call<'_>, count: usize, remedy: &str) -> Result<()> {
    match count {
        ..=MAX_BOXES => Ok(()),
        _ => Err(call.too_large(format!(
            "{count} boxes of this batch would enter NMS, past its limit of {MAX_BOXES}; {remedy}"
        ))),
    }
}

/// Each image's width and height, as `f32`.
pub(super) fn upload_sizes(call: Call<'_>, sizes: &[[usize; 2]]) -> Result<Storage> {
    if sizes.len() > MAX_IMAGES {
        return Err(call.too_large(format!("a batch may hold at most {MAX_IMAGES} images")));
    }
    let sizes: Vec<_> =
        sizes.iter().map(|&[height, width]| [width as f32, height as f32]).collect();
    call.upload(bytemuck::cast_slice(&sizes))
}

//! `NonMaxSuppression`: once for each class of each image, on boxes that the classes share.

use crate::gpu::{Axis, Call, Cost, Kernel};
use crate::ops::index::{StridedAxis, unravel};
use crate::ops::{
    self, Comparison, Nms, PadMode, SortOrder, add, compare, concat, gather, nms, nonzero, permute,
    slice,
};
use crate::{DType, Result, Tensor};

/// Classes go through [`nms`] together, up to this many scores at a time.
const SCORES_AT_ONCE: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BoxForm {
    /// Any two opposite corners, in either order.
    OppositeCorners,
    CentreAndSides,
}

#[derive(Clone, Copy)]
pub(super) struct GroupedNms {
    pub form: BoxForm,
    /// The most boxes that one class of one image keeps.
    pub max_per_class: usize,
    pub iou_threshold: f32,
    /// Only scores above it count.
    pub score_threshold: Option<f32>,
}

pub(in crate::onnx) fn corners_kernel() -> Kernel {
    Kernel::new("onnx/corners")
}

/// The positions at which the `i32` `flags` `[L]` are set.
fn positions_of(flags: &Tensor) -> Result<Tensor> {
    let found = nonzero(flags)?;
    found.reshape([found.len()])
}

/// The image, the class and the box, in scores of `shape`.
fn score_axes(shape: [usize; 3]) -> [StridedAxis; 3] {
    std::array::from_fn(|axis| StridedAxis {
        size: shape[axis],
        stride: shape[axis + 1..].iter().product(),
    })
}

impl GroupedNms {
    /// The kept boxes of `boxes` `[B, N, 4]` and `scores` `[B, C, N]`, as `i32` rows of an image, a
    /// class and a box: by image, then by class, then by falling score. Waits for their number.
    pub fn apply(self, call: Call<'_>, boxes: &Tensor, scores: &Tensor) -> Result<Tensor> {
        let sizes = call.dims("boxes", boxes, ["B", "N", "4"])?;
        let shape @ [images, classes, len] = call.dims("scores", scores, ["B", "C", "N"])?;
        if sizes != [images, len, 4] {
            return Err(call.bad_shape(format!(
                "boxes has shape {sizes:?}, but must be [{images}, {len}, 4] to match scores {shape:?}"
            )));
        }
        if !(0.0..=1.0).contains(&self.iou_threshold) {
            let threshold = self.iou_threshold;
            return Err(
                call.bad_argument(format!("iou_threshold is {threshold}, but must be from 0 to 1"))
            );
        }
        if scores.is_empty() || self.max_per_class == 0 {
            let none = call.output(&[0, 3], DType::I32)?;
            [boxes, scores].iter().for_each(|input| none.storage().inherit(input.storage()));
            return Ok(none);
        }
        let (corners, flat) = (self.corners(call, boxes)?, scores.reshape([scores.len()])?);
        let at_once = (SCORES_AT_ONCE / len).max(1) * len;
        let kept = (0..flat.len()).step_by(at_once).map(|start| {
            let part = slice(&flat, 0, start..flat.len().min(start + at_once))?;
            match (images * classes, self.score_threshold) {
                (1, None) => self.first(&nms(&corners.reshape([len, 4])?, &part, self.options())?),
                _ => self.of_classes(call, &corners, &part, start, shape),
            }
        });
        let kept = concat(kept.collect::<Result<Vec<_>>>()?, 0)?;
        permute(&unravel(call, &kept, &score_axes(shape))?, [1, 0])
    }

    fn corners(self, call: Call<'_>, boxes: &Tensor) -> Result<Tensor> {
        let (corners, rows) = (call.output(boxes.shape(), DType::F32)?, boxes.len() / 4);
        call.job(corners_kernel(), [Axis::parallel("rows", rows)])
            .param("is_centred", self.form == BoxForm::CentreAndSides)
            .read("boxes", boxes.storage(), [rows], |tile| tile)
            .write("corners", corners.storage(), [rows], |tile| tile)
            .run(|[rows]| Cost::flat(rows.len() as u64, 64, 8, 0))?;
        Ok(corners)
    }

    /// ONNX compares in f32, where an overlap of 7/10 is not above 0.7.
    fn options<'a>(self) -> Nms<'a> {
        let threshold = self.iou_threshold;
        Nms::new(f64::from(threshold).midpoint(threshold.next_up().into()))
    }

    fn first(self, kept: &Tensor) -> Result<Tensor> {
        slice(kept, 0, ..kept.len().min(self.max_per_class))
    }

    /// The positions among all scores that are kept of `scores`: whole classes, from `start` on.
    fn of_classes(
        self,
        call: Call<'_>,
        corners: &Tensor,
        scores: &Tensor,
        start: usize,
        shape: [usize; 3],
    ) -> Result<Tensor> {
        let ([images, classes, len], [by_image, _, by_box]) = (shape, score_axes(shape));
        let counted = positions_of(&match self.score_threshold {
            Some(threshold) => compare(scores, Comparison::Greater, threshold)?,
            None => compare(scores, Comparison::GreaterOrEqual, f32::NEG_INFINITY)?,
        })?;
        let positions = add(&counted, start as i32)?;
        let coordinates = unravel(call, &positions, &[by_image, by_box])?;
        let boxes = ops::gather_nd(corners, &permute(&coordinates, [1, 0])?, 0)?;
        let scores = gather(scores, 0, &counted)?;
        if images * classes == 1 {
            return gather(&positions, 0, &self.first(&nms(&boxes, &scores, self.options())?)?);
        }

        let groups =
            unravel(call, &positions, &[StridedAxis { size: images * classes, stride: len }])?
                .reshape(positions.shape())?;
        let kept = nms(&boxes, &scores, self.options().classes(&groups))?;
        let (groups, order) = ops::sort(&gather(&groups, 0, &kept)?, 0, SortOrder::Ascending)?;
        let mut kept = gather(&kept, 0, &order)?;
        if let Some(later) = kept.len().checked_sub(self.max_per_class).filter(|&later| later > 0) {
            // A box is one too many if the box `max_per_class` places before it is of its own class.
            let (own, before) =
                (slice(&groups, 0, self.max_per_class..)?, slice(&groups, 0, ..later)?);
            let fits = compare(&own, Comparison::NotEqual, &before)?;
            let fits = ops::pad(&fits, [[self.max_per_class, 0]], PadMode::Constant(1.0))?;
            kept = gather(&kept, 0, &positions_of(&fits)?)?;
        }
        gather(&positions, 0, &kept)
    }
}

//! Non-maximum suppression.

mod blocks;
mod locality;
mod overlap;

use blocks::{CANDIDATE_WORDS, Candidates};
use overlap::Criterion;
pub use overlap::Overlap;

use super::scan::exclusive_scan;
use super::sort::stable_sort;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, kernel};
use crate::{DType, Result, Tensor};

/// Time grows with the boxes times those that are kept.
const MAX_BOXES: usize = 1 << 20;

/// The options of [`nms`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Nms<'a> {
    criterion: Criterion,
    classes: Option<&'a Tensor>,
}

impl<'a> Nms<'a> {
    /// Suppresses a box whose overlap with a kept one is strictly above `iou_threshold`.
    pub fn new(iou_threshold: impl Into<f64>) -> Self {
        let criterion = Criterion { overlap: Overlap::Union, threshold: iou_threshold.into() };
        Self { criterion, classes: None }
    }

    /// The class of each box, `[N]`, as any `i32` values. Only boxes of one class suppress each
    /// other.
    pub fn classes(self, classes: &'a Tensor) -> Self {
        Self { classes: Some(classes), ..self }
    }

    /// How overlap is measured. The default is [`Overlap::Union`].
    pub fn overlap(self, overlap: Overlap) -> Self {
        Self { criterion: Criterion { overlap, ..self.criterion }, ..self }
    }
}

fn keys_kernel() -> Kernel {
    kernel!("nms/keys", "shared/order", "nms/candidate")
}

fn arrange_kernel() -> Kernel {
    kernel!("nms/arrange", "shared/order", "nms/candidate")
}

fn collect_kernel() -> Kernel {
    kernel!("nms/collect", "nms/candidate")
}

#[cfg(feature = "internals")]
pub(super) fn kernels() -> Vec<Kernel> {
    let ends = [keys_kernel(), arrange_kernel(), collect_kernel()];
    [&ends[..], &locality::kernels(), &blocks::kernels(false), &blocks::kernels(true)].concat()
}

/// The indices of the boxes that greedy non-maximum suppression keeps, as `i32` `[kept]`.
///
/// `boxes` is `[N, 4]`, as x1, y1, x2, y2, and `scores` is `[N]`, with N at most 1,048,576. The
/// result runs by falling score, and equal scores by rising index. A box with a NaN score or a
/// coordinate that is not finite is dropped. An empty or inverted box overlaps nothing.
///
/// Overlaps are as precise as in `f64`, for boxes of any size. This call waits for the device,
/// to learn the result's length.
pub fn nms(boxes: &Tensor, scores: &Tensor, options: Nms<'_>) -> Result<Tensor> {
    let call = Call::new("nms", boxes.gpu());
    check(call, boxes, scores, options)?;
    let candidates = sorted_candidates(call, boxes, scores, options.classes)?;
    candidates.thin(call, options.criterion)?;
    indices_of_alive(call, &candidates)
}

fn check(call: Call<'_>, boxes: &Tensor, scores: &Tensor, options: Nms<'_>) -> Result<()> {
    let shape @ [len, corners] = call.dims("boxes", boxes, ["N", "4"])?;
    if corners != 4 {
        return Err(call.bad_shape(format!(
            "boxes has shape {shape:?}, but must be [N, 4], as x1, y1, x2, y2"
        )));
    }
    call.expect_shape("scores", scores, &[len], &format!("boxes {shape:?}"))?;
    if let Some(classes) = options.classes {
        call.expect("classes", classes, DType::I32)?;
        if classes.shape() != [len] {
            return Err(call.bad_shape(format!(
                "classes has shape {:?}, but must be [{len}] to match boxes {shape:?}",
                classes.shape()
            )));
        }
    }
    let threshold = options.criterion.threshold;
    if threshold.is_nan() || threshold < 0.0 {
        return Err(call.bad_argument(format!(
            "iou_threshold is {threshold}, but must be at least 0; 0.5 is usual"
        )));
    }
    if len > MAX_BOXES {
        return Err(call.too_large(format!(
            "{len} boxes are past the limit of {MAX_BOXES}; drop those with low scores first"
        )));
    }
    Ok(())
}

fn sorted_candidates(
    call: Call<'_>,
    boxes: &Tensor,
    scores: &Tensor,
    classes: Option<&Tensor>,
) -> Result<Candidates> {
    let len = scores.len();
    let keys = call.scratch(len)?;
    call.job(keys_kernel(), [Axis::parallel("rows", len)])
        .read("boxes", boxes.storage(), [len], |tile| tile)
        .read("scores", scores.storage(), [len], |tile| tile)
        .write("keys", &keys, [len], |tile| tile)
        .run(|[rows]| Cost::flat(rows.len() as u64, 64, 6, 0))?;
    let sorted = stable_sort(call, &keys)?;

    let candidates = Candidates {
        boxes: call.scratch(len * CANDIDATE_WORDS)?,
        alive: call.scratch(len)?,
        has_classes: classes.is_some(),
    };
    let rows = |[_, rows]: [Span; 2]| [rows];
    call.job(arrange_kernel(), [Axis::parallel("places", len), Axis::parallel("rows", len)])
        .param("has_classes", classes.is_some())
        .read("keys", &sorted.keys, [len], places)
        .read("order", &sorted.order, [len], places)
        .read("boxes", boxes.storage(), [len], rows)
        .read("classes", classes.map(Tensor::storage), [len], rows)
        .update("candidates", &candidates.boxes, [len], places)
        .update("alive", &candidates.alive, [len], places)
        .run(|[places, _]| Cost::flat(places.len() as u64, 64, 16, 0))?;
    Ok(candidates)
}

fn indices_of_alive(call: Call<'_>, candidates: &Candidates) -> Result<Tensor> {
    let (len, scan) = (candidates.len(), exclusive_scan(call, &candidates.alive)?);
    let mut count = [0; 4];
    call.download(&scan.total, &mut count)?;
    let count = u32::from_ne_bytes(count) as usize;

    let keep = call.output(&[count], DType::I32)?;
    call.job(collect_kernel(), [Axis::parallel("places", len), Axis::parallel("slots", count)])
        .read("candidates", &candidates.boxes, [len], places)
        .read("alive", &candidates.alive, [len], places)
        .read("kept_before", &scan.sums, [len], places)
        .update("keep", keep.storage(), [count], |[_, slots]| [slots])
        .run(|[places, _]| Cost::flat(places.len() as u64, 64, 4, 0))?;
    Ok(keep)
}

fn places([places, _]: [Span; 2]) -> [Span; 1] {
    [places]
}

//! Non-maximum suppression.

mod blocks;
mod layout;
mod locality;
mod overlap;
mod rotated;
mod stages;

use blocks::Candidates;
use layout::Layout;
use overlap::{Criterion, Measure};
pub use overlap::{Overlap, RotatedOverlap};
pub use rotated::{NmsRotated, nms_rotated};

use super::rotated::{box_columns, box_count};
use super::scan::exclusive_scan;
use super::sort::stable_sort;
use crate::gpu::{Axis, Call, Cost, Kernel, Span};
use crate::{DType, Result, Tensor};

/// Time grows with the boxes times those that are kept.
pub(crate) const MAX_BOXES: usize = 1 << 20;

/// The options of [`nms`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Nms<'a> {
    threshold: f64,
    overlap: Overlap,
    classes: Option<&'a Tensor>,
}

impl<'a> Nms<'a> {
    /// Suppresses a box whose overlap with a kept one is strictly above `iou_threshold`. That is at
    /// least 0, and from 1 up nothing is suppressed.
    pub fn new(iou_threshold: impl Into<f64>) -> Self {
        Self { threshold: iou_threshold.into(), overlap: Overlap::Union, classes: None }
    }

    /// The class of each box, `[N]`, as any `i32` values. Only boxes of one class suppress each
    /// other.
    pub fn classes(self, classes: &'a Tensor) -> Self {
        Self { classes: Some(classes), ..self }
    }

    /// How overlap is measured. The default is [`Overlap::Union`].
    pub fn overlap(self, overlap: Overlap) -> Self {
        Self { overlap, ..self }
    }
}

fn keys_kernel(layout: Layout) -> Kernel {
    layout.of(Kernel::new("nms/keys"))
}

fn arrange_kernel(layout: Layout) -> Kernel {
    layout.of(Kernel::new("nms/arrange"))
}

fn collect_kernel(layout: Layout) -> Kernel {
    layout.of(Kernel::new("nms/collect"))
}

pub(super) fn kernels() -> Vec<Kernel> {
    let of_layout = |layout| {
        let ends = [keys_kernel(layout), arrange_kernel(layout), collect_kernel(layout)];
        let [plain, by_class] = [false, true].map(|classes| blocks::kernels(layout, classes));
        let compact = [stages::compact_kernel(layout)];
        [&ends[..], &compact, &locality::kernels(layout), &plain, &by_class].concat()
    };
    [Layout::Upright, Layout::Rotated].map(of_layout).concat()
}

/// The indices of the boxes that greedy non-maximum suppression keeps, as `i32` `[kept]`.
///
/// `boxes` is `[N, 4]`, as x1, y1, x2, y2, and `scores` is `[N]`. An area is (x2 − x1)(y2 − y1). So
/// if your corners are whole pixels that lie inside the box, add 1 to x2 and y2 first.
///
/// - The result runs by falling score, and equal scores by rising index. Infinite scores are valid,
///   and −0 equals +0.
/// - A box with a NaN score or a coordinate that is not finite is dropped. An empty or inverted box
///   overlaps nothing, and is kept.
/// - Overlaps are decided to 14 digits for every finite box, however large, small or distant. So an
///   IoU of exactly 7/10 is not above a threshold of `0.7`, though it is above `0.7f32`.
///
#[doc = example!(
    "let rows = [[0.0f32, 0.0, 10.0, 10.0], [1.0, 0.0, 10.0, 10.0], [20.0, 0.0, 30.0, 10.0]];",
    "let boxes = Tensor::from_slice(&gpu, [3, 4], rows.as_flattened())?;",
    "let scores = Tensor::from_slice(&gpu, [3], &[0.8f32, 0.9, 0.7])?;",
    "assert_eq!(ops::nms(&boxes, &scores, ops::Nms::new(0.5))?.to_vec::<i32>()?, [1, 2]);",
)]
///
/// # Time and memory
///
/// Sorting and suppression run on the device, and the call waits to learn the result's length. More
/// than 4,096 boxes, or fewer under a very small budget, go in stages. The call then also waits
/// after each stage, to drop the boxes that are suppressed.
///
/// Memory is linear in N. At worst, time grows with N times the number kept, so N is limited to
/// 1,048,576. Past that, drop the boxes with low scores first.
pub fn nms(boxes: &Tensor, scores: &Tensor, options: Nms<'_>) -> Result<Tensor> {
    let Nms { threshold, overlap, classes } = options;
    let criterion = Criterion { measure: Measure::Upright(overlap), threshold, fast: false };
    keep(Call::new("nms", boxes.gpu()), boxes, scores, classes, criterion)
}

fn keep(
    call: Call<'_>,
    boxes: &Tensor,
    scores: &Tensor,
    classes: Option<&Tensor>,
    criterion: Criterion,
) -> Result<Tensor> {
    check(call, boxes, scores, classes, criterion)?;
    let candidates = sorted_candidates(call, boxes, scores, classes, criterion)?;
    indices_of_alive(call, &candidates.suppress_overlaps(call, criterion)?)
}

fn check(
    call: Call<'_>,
    boxes: &Tensor,
    scores: &Tensor,
    classes: Option<&Tensor>,
    criterion: Criterion,
) -> Result<()> {
    let (len, shape) = (box_count(call, "boxes", boxes, criterion.angles())?, boxes.shape());
    call.expect_shape("scores", scores, &[len], &format!("boxes {shape:?}"))?;
    if let Some(classes) = classes {
        call.expect("classes", classes, DType::I32)?;
        if classes.shape() != [len] {
            return Err(call.bad_shape(format!(
                "classes has shape {:?}, but must be [{len}] to match boxes {shape:?}",
                classes.shape()
            )));
        }
    }
    let threshold = criterion.threshold;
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
    criterion: Criterion,
) -> Result<Candidates> {
    let (len, values) = (scores.len(), box_columns(criterion.angles()));
    let layout = if criterion.angles().is_some() { Layout::Rotated } else { Layout::Upright };
    let keys = call.scratch(len)?;
    call.job(keys_kernel(layout), [Axis::parallel("rows", len)])
        .read("boxes", boxes.storage(), [len, values], |[rows]| [rows, values.into()])
        .read("scores", scores.storage(), [len], |tile| tile)
        .write("keys", &keys, [len], |tile| tile)
        .run(|[rows]| Cost::flat(rows.len() as u64, 64, 6, 0))?;
    let sorted = stable_sort(call, &keys)?;

    let candidates = Candidates {
        boxes: call.scratch(len * layout.words())?,
        alive: call.scratch(len)?,
        has_classes: classes.is_some(),
        layout,
    };
    let rows = |[_, rows]: [Span; 2]| [rows];
    let axes = [Axis::parallel("places", len), Axis::parallel("rows", len)];
    criterion
        .describe(call.job(arrange_kernel(layout), axes))
        .param("has_classes", classes.is_some())
        .read("keys", &sorted.keys, [len], places)
        .read("order", &sorted.order, [len], places)
        .read("boxes", boxes.storage(), [len, values], |[_, rows]| [rows, values.into()])
        .read("classes", classes.map(Tensor::storage), [len], rows)
        .update("candidates", &candidates.boxes, [len], places)
        .update("alive", &candidates.alive, [len], places)
        .run(|[places, _]| Cost::flat(places.len() as u64, 64, 2 * layout.words() as u64, 0))?;
    Ok(candidates)
}

fn indices_of_alive(call: Call<'_>, candidates: &Candidates) -> Result<Tensor> {
    let (len, scan) = (candidates.len(), exclusive_scan(call, &candidates.alive)?);
    let mut count = [0; 4];
    call.download(&scan.total, &mut count)?;
    let count = u32::from_ne_bytes(count) as usize;

    let keep = call.output(&[count], DType::I32)?;
    let axes = [Axis::parallel("places", len), Axis::parallel("slots", count)];
    call.job(collect_kernel(candidates.layout), axes)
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

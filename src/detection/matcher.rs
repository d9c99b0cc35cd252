//! Finding each box's true box, with no matrix of all pairs.

use super::BoxFormat;
use super::format::{Rows, stray_image};
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::ops::IOU_WORK;
use crate::{DType, Result, Tensor};

/// The words in an `Object` of `shaders/detection/shape.wgsl`.
const OBJECT_WORDS: usize = 16;
/// An overlap of exactly a half must reach a threshold of 0.5, however a device divides.
const REACHED: f64 = 1.0 - 1e-6;

/// Which boxes count as objects, and which as background.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Matcher {
    low: f64,
    high: f64,
    best_per_truth: bool,
}

/// What [`match_boxes`] found for each box. Each tensor is `[N]`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Matches {
    /// As `i32`: [`NEGATIVE`](Self::NEGATIVE), [`POSITIVE`](Self::POSITIVE) or
    /// [`IGNORED`](Self::IGNORED).
    pub verdicts: Tensor,
    /// As `i32`: the true box that a positive box overlaps most, the first of equals. 0 for others.
    pub indices: Tensor,
    /// The highest IoU with a true box, or 0.
    pub overlaps: Tensor,
}

impl Matches {
    /// The box is background.
    pub const NEGATIVE: i32 = 0;
    /// The box is an object.
    pub const POSITIVE: i32 = 1;
    /// The box is neither, and is never sampled.
    pub const IGNORED: i32 = 2;
}

/// Boxes and true boxes of a batch. Boxes that are not ROIs stand in every image.
#[derive(Clone, Copy)]
pub(super) struct Pairing<'a> {
    pub format: BoxFormat,
    pub boxes: Rows<'a>,
    pub truth: Rows<'a>,
    pub images: usize,
    /// The index that the first true box has among the matches.
    pub first_index: usize,
}

impl Matcher {
    /// A box whose highest IoU with a true box is at least `high` is positive. One below `low` is
    /// negative, and the rest are ignored.
    ///
    /// An IoU within a millionth of a threshold reaches it.
    pub fn new(low: impl Into<f64>, high: impl Into<f64>) -> Self {
        Self { low: low.into(), high: high.into(), best_per_truth: false }
    }

    /// Also makes positive the boxes that overlap a true box most. Each is matched to the true box
    /// that it overlaps most itself. Overlaps that differ by less than 10⁻⁵ of their size tie.
    ///
    /// Unlike in torchvision, a true box that nothing overlaps makes no box positive.
    pub const fn best_per_truth(self, best_per_truth: bool) -> Self {
        Self { best_per_truth, ..self }
    }

    fn check(self, call: Call<'_>) -> Result<()> {
        let Self { low, high, .. } = self;
        if (1e-9..=1.0).contains(&high) && (0.0..=high).contains(&low) {
            return Ok(());
        }
        Err(call.bad_argument(format!(
            "the matcher's low is {low} and its high is {high}, but high must be from 1e-9 to 1, \
             and low from 0 to high; 0.3 and 0.7 are usual for anchors"
        )))
    }

    /// The matches of ROIs, or of each image's copy of the boxes in turn.
    pub(super) fn run(self, call: Call<'_>, pairing: Pairing<'_>) -> Result<Matches> {
        self.check(call)?;
        let Pairing { format, boxes, truth, images, first_index } = pairing;
        let (objects, records) = prepare(call, format, truth)?;
        let dims @ [copies, _] = [if boxes.are_rois { 1 } else { images }, boxes.len];
        let shape = [call.element_count(&dims)?];
        let matches = Matches {
            verdicts: call.output(&shape, DType::I32)?,
            indices: call.output(&shape, DType::I32)?,
            overlaps: call.output(&shape, DType::F32)?,
        };

        let is_rotated = format != BoxFormat::Upright;
        let pair_work = 8 * Cost::ACCESS + if is_rotated { IOU_WORK } else { 0 };
        let axes = [
            Axis::parallel("copies", copies),
            Axis::parallel("rows", boxes.len).granule(64),
            Axis::summed("truths", truth.len),
        ];
        let passes = 1 + usize::from(self.best_per_truth);
        for pass in 1..=passes {
            let [_, kernel] = kernels(is_rotated);
            let mut job = (call.job(kernel, axes))
                .param("format", format)
                .param("are_rois", boxes.are_rois)
                .param("image_count", images)
                .param("low", (self.low * REACHED) as f32)
                .param("high", (self.high * REACHED) as f32)
                .param("first_index", first_index)
                .param("is_second_pass", pass == 2)
                .param("is_final_pass", pass == passes)
                .read("boxes", boxes.tensor.storage(), boxes.dims(), |[_, rows, _]| {
                    boxes.whole(rows)
                })
                .read("objects", &objects, [truth.len], |[.., truths]| [truths])
                .update("records", &records, [truth.len], |[.., truths]| [truths]);
            let Matches { verdicts, indices, overlaps } = &matches;
            for (name, output) in
                [("verdicts", verdicts), ("indices", indices), ("overlaps", overlaps)]
            {
                let own = |[copies, rows, _]: [Span; 3]| [copies, rows];
                job = match pass {
                    1 => job.write(name, output.storage(), dims, own),
                    _ => job.update(name, output.storage(), dims, own),
                };
            }
            job.on_report(stray_image(call.op, images)).run(|[copies, rows, truths]| {
                let (boxes, truths) =
                    (Cost::product([copies.len(), rows.len()]), truths.len() as u64);
                Cost::flat(boxes, 64, 20 + truths * pair_work / Cost::ACCESS, truths + 1)
            })?;
        }
        Ok(matches)
    }
}

pub(super) fn kernels(is_rotated: bool) -> [Kernel; 2] {
    [Kernel::new("detection/objects"), Kernel::new("detection/match")]
        .map(|kernel| kernel.with("rotated", is_rotated))
}

/// The true boxes as the kernel takes them, and a record of 0 for each.
fn prepare(call: Call<'_>, format: BoxFormat, truth: Rows<'_>) -> Result<(Storage, Storage)> {
    let [kernel, _] = kernels(format != BoxFormat::Upright);
    let objects = call.scratch(call.element_count(&[truth.len, OBJECT_WORDS])?)?;
    let records = call.scratch(truth.len)?;
    call.job(kernel, [Axis::parallel("rows", truth.len)])
        .param("format", format)
        .param("are_rois", truth.are_rois)
        .read("truth", truth.tensor.storage(), truth.dims(), |[rows]| truth.whole(rows))
        .write("objects", &objects, [truth.len], |tile| tile)
        .write("records", &records, [truth.len], |tile| tile)
        .run(|[rows]| Cost::flat(rows.len() as u64, 64, 30, 0))?;
    Ok((objects, records))
}

/// Matches `boxes`, `[N, D]`, to the true boxes of one image, `[M, D]`, in memory that grows with
/// `N + M`.
///
/// A box with no area or a value that is not finite is ignored, and such a true box matches
/// nothing. With no true boxes, every IoU is 0.
///
/// No matrix of overlaps is stored. Matching takes 12 bytes for each box and image, and sampling 8
/// more.
pub fn match_boxes(
    boxes: &Tensor,
    truth: &Tensor,
    format: BoxFormat,
    matcher: Matcher,
) -> Result<Matches> {
    let call = Call::new("match_boxes", boxes.gpu());
    boxes.warn_if_tracked(call.op, "boxes");
    truth.warn_if_tracked(call.op, "truth");
    let (boxes, truth) = (format.boxes(call, "boxes", boxes)?, format.boxes(call, "truth", truth)?);
    matcher.run(call, Pairing { format, boxes, truth, images: 1, first_index: 0 })
}

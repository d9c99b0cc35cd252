//! From an ROI head's output to the objects found.

use super::clip::{CUT_ACCESSES, CUT_STEPS};
use super::format::{Rows, integers, stray_image};
use super::selection::{check_count, upload_sizes};
use super::{BoxCoder, Selection};
use crate::gpu::{Axis, Call, Cost, Kernel, Span};
use crate::{DType, Result, Tensor, ops};

/// `T` objects, image by image, and by falling score within an image.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Detections {
    /// `[T, D]`.
    pub boxes: Tensor,
    /// `[T]`.
    pub scores: Tensor,
    /// `i32` `[T]`: the class, which is never the background.
    pub labels: Tensor,
    /// How many each image has.
    pub counts: Vec<usize>,
}

/// One of [`Detections`], on the host.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Detection {
    /// The box's 4 or 5 values.
    pub coordinates: Vec<f32>,
    /// The score of its class.
    pub score: f32,
    /// The class, from 1.
    pub label: usize,
}

impl Detections {
    /// Waits for the device, and returns each image's objects.
    pub fn to_vec(&self) -> Result<Vec<Vec<Detection>>> {
        let (boxes, scores) = (self.boxes.start_read::<f32>()?, self.scores.start_read()?);
        let labels = self.labels.to_vec::<i32>()?;
        let (boxes, scores) = (boxes.wait()?, scores.wait()?);
        let rows = boxes.chunks(self.boxes.shape().last().map_or(1, |&columns| columns.max(1)));
        let mut all = rows.zip(scores).zip(labels).map(|((coordinates, score), label)| Detection {
            coordinates: coordinates.into(),
            score,
            label: label as usize,
        });
        Ok(self.counts.iter().map(|&count| all.by_ref().take(count).collect()).collect())
    }
}

pub(super) fn detect_kernel() -> Kernel {
    Kernel::new("detection/detect")
}

/// The objects that an ROI head finds in each image.
///
/// `rois` is `[K, 1 + D]` in any order, and `scores` is `[K, C]`, usually a softmax. `deltas` is
/// `[K, C * D]`, or `[K, D]` if the classes share them. `image_sizes` has each image's height and
/// width.
///
/// Each ROI gives a box for each class but the background. Those that score high enough are decoded
/// and clipped. Those that are too small or not finite are dropped, and NMS runs on each class; it
/// takes at most 1,048,576 for the batch. This call waits for the device.
pub fn detections(
    rois: &Tensor,
    scores: &Tensor,
    deltas: &Tensor,
    image_sizes: &[[usize; 2]],
    coder: BoxCoder,
    selection: Selection<'_>,
) -> Result<Detections> {
    let (call, format) = (Call::new("detections", rois.gpu()), coder.format());
    for (name, input) in [("rois", rois), ("scores", scores), ("deltas", deltas)] {
        input.warn_if_tracked(call.op, name);
    }
    let rois = format.rois(call, "rois", rois)?;
    let head = Head { call, rois, scores, deltas, coder, selection };
    let classes = head.check(image_sizes.len())?;
    let (boxes, groups) = head.candidates(classes, image_sizes)?;

    // Few pass the threshold, and NMS need not sort the rest.
    let passed = ops::index::nonzero::nonzero_by_axis(call, &groups)?;
    check_count(call, passed.len(), "raise `Selection::min_score`")?;
    let passed = passed.reshape([passed.len()])?;
    let scores = ops::gather(&scores.detached().reshape([groups.len()])?, 0, &passed)?;
    let (boxes, groups) = (ops::gather(&boxes, 0, &passed)?, ops::gather(&groups, 0, &passed)?);
    let reading = groups.start_read::<i32>()?;
    let kept = selection.suppress(format, &boxes, &scores, &groups)?;

    let groups = reading.wait()?;
    let image_of = |row: usize| groups[row] as usize / classes;
    let (rows, counts) = selection.first_of_each(&kept, image_sizes.len(), image_of);
    let labels = integers(call, rows.iter().map(|&row| groups[row] as usize % classes))?;
    let rows = integers(call, rows)?;
    let (boxes, scores) = (ops::gather(&boxes, 0, &rows)?, ops::gather(&scores, 0, &rows)?);
    Ok(Detections { boxes, scores, labels, counts })
}

#[derive(Clone, Copy)]
struct Head<'a> {
    call: Call<'a>,
    rois: Rows<'a>,
    scores: &'a Tensor,
    deltas: &'a Tensor,
    coder: BoxCoder,
    selection: Selection<'a>,
}

impl Head<'_> {
    /// Returns the number of classes.
    fn check(self, images: usize) -> Result<usize> {
        let Self { call, rois, scores, deltas, coder, selection } = self;
        let shape @ [len, classes] = call.dims("scores", scores, ["K", "C"])?;
        if len != rois.len || classes < 2 {
            return Err(call.bad_shape(format!(
                "scores has shape {shape:?}, but must be [{}, C] to match rois, with a column for \
                 the background and then one for each class",
                rois.len
            )));
        }
        let columns = coder.format().columns();
        let sets = if deltas.shape() == [len, columns] { 1 } else { classes };
        let what = format!("scores {shape:?}, or else [{len}, {columns}]");
        call.expect_shape("deltas", deltas, &[len, sets * columns], &what)?;
        if selection.candidates.is_some() || selection.levels.is_some() {
            return Err(call.bad_argument(
                "candidates and levels are for proposals; use min_score to pass fewer boxes to NMS",
            ));
        }
        call.element_count(&[images, classes])?;
        coder.check(call)?;
        selection.check(call).map(|()| classes)
    }

    /// The boxes `[K * C, D]` of every ROI and class, and their groups, which are 0 if dropped.
    fn candidates(self, classes: usize, image_sizes: &[[usize; 2]]) -> Result<(Tensor, Tensor)> {
        let Self { call, rois, scores, deltas, coder, selection } = self;
        let (len, columns, images) = (rois.len, coder.format().columns(), image_sizes.len());
        let (sets, values) = (deltas.shape()[1] / columns, Span::all(columns));
        let sizes = upload_sizes(call, image_sizes)?;
        let boxes = call.output(&[len * classes, columns], DType::F32)?;
        let groups = call.output(&[len * classes], DType::I32)?;
        // With no images there must still be a launch, to report the ROIs.
        let axes = [("rows", len), ("classes", classes), ("images", images.max(1))];
        let own = |[rows, classes, _]: [Span; 3]| [rows, classes];
        let job = call.job(detect_kernel(), axes.map(|(name, len)| Axis::parallel(name, len)));
        (selection.describe(job, coder))
            .param("image_count", images)
            .param("class_count", classes)
            .param("has_deltas_per_class", sets > 1)
            .read("rois", rois.tensor.storage(), rois.dims(), |[rows, ..]| rois.whole(rows))
            .read("scores", scores.storage(), [len, classes], own)
            .read("deltas", deltas.storage(), [len, sets, columns], |[rows, classes, _]| {
                [rows, if sets > 1 { classes } else { Span::all(1) }, values]
            })
            .read("sizes", &sizes, [images], |[.., tile]| [tile.elements(1, images)])
            .update("boxes", boxes.storage(), [len, classes, columns], |[rows, classes, _]| {
                [rows, classes, values]
            })
            .update("groups", groups.storage(), [len, classes], own)
            .on_report(stray_image(call.op, images))
            .run(|tile| {
                Cost::flat(Cost::product(own(tile).map(Span::len)), 64, CUT_ACCESSES, CUT_STEPS)
            })?;
        Ok((boxes, groups))
    }
}

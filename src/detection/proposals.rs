//! From a proposal head's output to ROIs.

use super::clip::{CUT_ACCESSES, CUT_STEPS};
use super::format::{Rows, integers, rois_of};
use super::sampler::check_scores;
use super::selection::{check_count, upload_sizes};
use super::{BoxCoder, Selection};
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::{DType, Result, Tensor, ops};

/// `K` proposed boxes, image by image, and by falling score within an image.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proposals {
    /// `[K, 1 + D]`: each box after its image, as the ROI operators take them.
    pub rois: Tensor,
    /// `[K]`.
    pub scores: Tensor,
    /// How many each image has.
    pub counts: Vec<usize>,
}

pub(super) fn propose_kernel() -> Kernel {
    Kernel::new("detection/propose")
}

/// The best boxes that a proposal head finds in each image.
///
/// `anchors` is `[N, D]`, `scores` is `[B, N]` or `[B, N, 1]`, and `deltas` is `[B, N, D]`. Scores
/// only rank, so logits will do. `image_sizes` has each image's height and width.
///
/// The best candidates are decoded and clipped. Those that are too small or not finite are
/// dropped, and NMS runs on the rest; it takes at most 1,048,576 for the batch. There may be no
/// proposals at all. This call waits for the device.
///
/// As in torchvision, it detaches its inputs: the head learns from
/// [`anchor_targets`](super::anchor_targets), and not through its proposals.
pub fn proposals(
    anchors: &Tensor,
    scores: &Tensor,
    deltas: &Tensor,
    image_sizes: &[[usize; 2]],
    coder: BoxCoder,
    selection: Selection<'_>,
) -> Result<Proposals> {
    let (call, format) = (Call::new("proposals", anchors.gpu()), coder.format());
    let (anchors, images) = (format.boxes(call, "anchors", anchors)?, image_sizes.len());
    let what = format!("{images} image sizes and anchors {:?}", anchors.dims());
    call.expect_shape("deltas", deltas, &[images, anchors.len, anchors.columns], &what)?;
    check_scores(call, scores, &[images, anchors.len])?;
    coder.check(call)?;
    selection.check(call)?;
    let levels = spans_of_levels(call, selection, anchors.len)?;
    let per_image =
        levels.iter().map(|level| selection.candidates_among(level.len())).sum::<usize>();
    let len = images * per_image;
    check_count(call, len, "look at fewer with `Selection::candidates`")?;

    let scores = scores.detached().reshape([images, anchors.len])?;
    let sizes = upload_sizes(call, image_sizes)?;
    let head = Head { call, anchors, scores, deltas, sizes, coder, selection };
    let found: Vec<_> =
        levels.iter().map(|&level| head.candidates(level)).collect::<Result<_>>()?;
    let boxes = ops::concat(found.iter().map(|(boxes, _)| boxes), 1)?;
    let scores = ops::concat(found.iter().map(|(_, scores)| scores), 1)?;
    let (boxes, scores) = (boxes.reshape([len, anchors.columns])?, scores.reshape([len])?);

    // One NMS serves the batch, as each level of each image is a group of its own.
    let lengths = (0..images).flat_map(|_| found.iter().map(|(_, scores)| scores.shape()[1]));
    let lengths = lengths.filter(|&len| len > 0).enumerate();
    let groups = integers(call, lengths.flat_map(|(group, len)| std::iter::repeat_n(group, len)))?;
    let kept = selection.suppress(format, &boxes, &scores, &groups)?;
    let (rows, counts) = selection.first_of_each(&kept, images, |row| row / per_image);
    let rows = integers(call, rows)?;
    let rois = rois_of(call, &ops::gather(&boxes, 0, &rows)?, &counts)?;
    Ok(Proposals { rois, scores: ops::gather(&scores, 0, &rows)?, counts })
}

fn spans_of_levels(call: Call<'_>, selection: Selection<'_>, anchors: usize) -> Result<Vec<Span>> {
    let Some(levels) = selection.levels else { return Ok(vec![Span::all(anchors)]) };
    let total = levels.iter().try_fold(0usize, |total, &len| total.checked_add(len));
    if levels.is_empty() || total != Some(anchors) {
        return Err(call.bad_shape(format!(
            "levels is {levels:?}, but must hold one or more counts that add up to the {anchors} anchors"
        )));
    }
    let next =
        |start: &mut usize, len| Some(Span::new(std::mem::replace(start, *start + len), *start));
    Ok(levels.iter().copied().scan(0, next).collect())
}

/// Checked arguments.
struct Head<'a> {
    call: Call<'a>,
    anchors: Rows<'a>,
    scores: Tensor,
    deltas: &'a Tensor,
    sizes: Storage,
    coder: BoxCoder,
    selection: Selection<'a>,
}

impl Head<'_> {
    /// The boxes `[B, k, D]` of a level's best anchors, NaN where dropped, and their scores.
    fn candidates(&self, level: Span) -> Result<(Tensor, Tensor)> {
        let Self { call, anchors, deltas, coder, selection, .. } = *self;
        let (images, values) = (self.scores.shape()[0], Span::all(anchors.columns));
        let count = selection.candidates_among(level.len());
        let (scores, order) =
            ops::top_k(&ops::slice(&self.scores, 1, level.start..level.end)?, count)?;

        let dims = [images, count, anchors.columns];
        let boxes = call.output(&dims, DType::F32)?;
        let axes = [("images", Span::all(images)), ("ranks", Span::all(count)), ("rows", level)];
        let ranked = |[images, ranks, _]: [Span; 3]| [images, ranks];
        let job = call.job(propose_kernel(), axes.map(|(name, span)| Axis::parallel(name, span)));
        (selection.describe(job, coder))
            .param("first_row", level.start)
            .read("order", order.storage(), [images, count], ranked)
            .read("scores", scores.storage(), [images, count], ranked)
            .read("anchors", anchors.tensor.storage(), anchors.dims(), |[.., rows]| [rows, values])
            .read("deltas", deltas.storage(), [images, anchors.len, anchors.columns], |tile| {
                [tile[0], tile[2], values]
            })
            .read("sizes", &self.sizes, [images], |[images, ..]| [images])
            .update("boxes", boxes.storage(), dims, |[images, ranks, _]| [images, ranks, values])
            .run(|[images, ranks, _]| {
                Cost::flat(Cost::product([images.len(), ranks.len()]), 64, CUT_ACCESSES, CUT_STEPS)
            })?;
        Ok((boxes, scores))
    }
}

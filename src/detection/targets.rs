//! What the heads of a detector are trained towards.

use super::format::{Rows, integers, rois_of};
use super::matcher::Pairing;
use super::sampler::{Draw, Pool};
use super::{BoxCoder, Matcher, Sampler, Truth};
use crate::gpu::Call;
use crate::{DType, Result, Tensor, ops};

/// `S` sampled boxes, image by image and positives first, with what a head should say of each.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Targets {
    /// `i32` `[S]`. For anchors, the image times `N` plus the anchor. For ROIs, the row; the true
    /// boxes count on from `K`.
    pub indices: Tensor,
    /// `[S, 1 + D]`: each box after its image, as the ROI operators take them.
    pub rois: Tensor,
    /// `i32` `[S]`: the class, which is 0 for a negative.
    pub labels: Tensor,
    /// `[S, D]`: the coded true box, or zeros for a negative.
    pub deltas: Tensor,
    /// `[S, 1]`: 1 for a positive and 0 for a negative. These are the weights of the box loss, and
    /// the targets of an objectness score.
    pub weights: Tensor,
    /// How many are positive.
    pub positives: usize,
    /// The shape of the boxes that were given, without their columns.
    given: Vec<usize>,
    classes: usize,
    columns: usize,
}

impl Targets {
    /// The number of sampled boxes, `S`.
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// Whether no box was sampled.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The rows `[S, V]` of the sampled anchors in a head's output `[B, N, V]`, which is in the
    /// order of [`per_anchor`](super::per_anchor). Gradients flow back.
    pub fn sampled(&self, output: &Tensor) -> Result<Tensor> {
        let call = Call::new("Targets::sampled", self.indices.gpu());
        let shape @ [images, anchors, values] = call.dims("output", output, ["B", "N", "V"])?;
        match self.given[..] {
            [b, n] if [b, n] == [images, anchors] => {
                ops::gather(&output.reshape([images * anchors, values])?, 0, &self.indices)
            }
            [b, n] => Err(call.bad_shape(format!(
                "output has shape {shape:?}, but must be [{b}, {n}, V] to match the images and anchors"
            ))),
            _ => Err(call.bad_argument("these are the targets of ROIs; run the head on their `rois`")),
        }
    }

    /// From a head's `deltas` for every class, `[S, C * D]`, those of each row's own label, as
    /// `[S, D]`. Deltas of that shape already are passed on. Gradients flow back.
    pub fn of_class(&self, deltas: &Tensor) -> Result<Tensor> {
        let call = Call::new("Targets::of_class", self.indices.gpu());
        let (len, classes, columns) = (self.len(), self.classes, self.columns);
        if deltas.shape() == [len, columns] {
            return call.expect("deltas", deltas, DType::F32).map(|()| deltas.clone());
        }
        let what = format!("{len} samples of {classes} classes, the background included");
        call.expect_shape("deltas", deltas, &[len, classes.saturating_mul(columns)], &what)?;
        let rows = ops::add(&integers(call, (0..len).map(|row| row * classes))?, &self.labels)?;
        ops::gather(&deltas.reshape([len * classes, columns])?, 0, &rows)
    }
}

/// Matches `anchors`, `[N, D]`, to the objects of each image, and samples them.
///
/// An image with no objects gives only negatives. This call waits for the device once.
pub fn anchor_targets(
    anchors: &Tensor,
    truth: &Truth,
    matcher: Matcher,
    sampler: Sampler<'_>,
    coder: BoxCoder,
) -> Result<Targets> {
    let call = Call::new("anchor_targets", anchors.gpu());
    anchors.warn_if_tracked(call.op, "anchors");
    let anchors = anchors.detached();
    let boxes = coder.format().boxes(call, "anchors", &anchors)?;
    let rules = Rules { call, truth, matcher, sampler, coder };
    rules.check(&[truth.images, boxes.len])?;
    rules.apply(boxes, vec![truth.images, boxes.len])
}

/// Matches `rois`, `[K, 1 + D]` in any order, to the objects of their images, and samples them.
///
/// The true boxes join the ROIs, so there are positives before any proposal is good, and with no
/// proposals at all. This call waits for the device once.
pub fn roi_targets(
    rois: &Tensor,
    truth: &Truth,
    matcher: Matcher,
    sampler: Sampler<'_>,
    coder: BoxCoder,
) -> Result<Targets> {
    let call = Call::new("roi_targets", rois.gpu());
    rois.warn_if_tracked(call.op, "rois");
    let len = coder.format().rois(call, "rois", rois)?.len;
    let rules = Rules { call, truth, matcher, sampler, coder };
    rules.check(&[len])?;
    let joined = ops::concat([&rois.detached(), &truth.rois], 0)?;
    rules.apply(coder.format().rois(call, "rois", &joined)?, vec![len])
}

struct Rules<'a> {
    call: Call<'a>,
    truth: &'a Truth,
    matcher: Matcher,
    sampler: Sampler<'a>,
    coder: BoxCoder,
}

impl Rules<'_> {
    fn check(&self, given: &[usize]) -> Result<()> {
        let Self { call, truth, sampler, coder, .. } = *self;
        call.expect("truth", &truth.rois, DType::F32)?;
        if truth.format != coder.format() {
            return Err(call.bad_argument(format!(
                "the truth is {:?}, but the coder is for {:?}; give both one format",
                truth.format,
                coder.format()
            )));
        }
        coder.check(call)?;
        sampler.check(call, given)
    }

    fn apply(&self, boxes: Rows<'_>, given: Vec<usize>) -> Result<Targets> {
        let Self { call, truth, matcher, sampler, coder } = *self;
        let Truth { format, images, classes, .. } = *truth;
        let objects = format.rois(call, "truth", &truth.rois)?;
        // Negatives get the index 0, which is the truth's row for the background.
        let pairing = Pairing { format, boxes, truth: objects, images, first_index: 1 };
        let matches = matcher.run(call, pairing)?;
        let pool = Pool {
            verdicts: &matches.verdicts,
            rois: boxes.are_rois.then_some(boxes),
            images,
            len: boxes.len,
            scored: given[given.len() - 1],
        };
        let draws = sampler.draw(call, pool)?;

        let (indices, rois, references) = fetch(call, boxes, &draws)?;
        let matched = ops::gather(&matches.indices, 0, &indices)?;
        let labels = ops::gather(&truth.labels, 0, &matched)?;
        let deltas = coder.encode(call, &ops::gather(&truth.boxes, 0, &matched)?, &references)?;
        let weights_of = |draw: &Draw| {
            [vec![1.0f32; draw.positives.len()], vec![0.0; draw.negatives.len()]].concat()
        };
        let weights: Vec<_> = draws.iter().flat_map(weights_of).collect();
        let weights = Tensor::from_slice(call.gpu, [weights.len(), 1], &weights)?;
        let positives = draws.iter().map(|draw| draw.positives.len()).sum();
        let columns = format.columns();
        Ok(Targets { indices, rois, labels, deltas, weights, positives, given, classes, columns })
    }
}

/// The drawn boxes: their indices among the matches, as ROIs, and without their images.
fn fetch(call: Call<'_>, boxes: Rows<'_>, draws: &[Draw]) -> Result<(Tensor, Tensor, Tensor)> {
    let rows = integers(call, draws.iter().flat_map(Draw::rows))?;
    let drawn = ops::gather(boxes.tensor, 0, &rows)?;
    if boxes.are_rois {
        let references = ops::slice(&drawn, 1, 1..)?;
        return Ok((rows, drawn, references));
    }
    let images = draws.iter().enumerate();
    let indices =
        images.flat_map(|(image, draw)| draw.rows().map(move |row| image * boxes.len + row));
    let counts: Vec<_> = draws.iter().map(|draw| draw.rows().count()).collect();
    Ok((integers(call, indices)?, rois_of(call, &drawn, &counts)?, drawn))
}

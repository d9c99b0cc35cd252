//! Choosing a balanced few of the matched boxes to train on.

use super::format::{Rows, integers};
use crate::gpu::{Axis, Call, Cost, Kernel, Span};
use crate::ops::random::Key;
use crate::{DType, Error, Result, Tensor, ops};

/// How many positive and negative boxes are drawn from each image, and how.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sampler<'a> {
    count: usize,
    positive_fraction: f64,
    seed: u64,
    scores: Option<&'a Tensor>,
}

/// The boxes of a batch that may be drawn.
#[derive(Clone, Copy)]
pub(super) struct Pool<'a> {
    /// For each of `rois`, or else for each image's `len` boxes in turn.
    pub verdicts: &'a Tensor,
    pub rois: Option<Rows<'a>>,
    pub images: usize,
    pub len: usize,
    /// How many of the `len` boxes have a score for hard negatives.
    pub scored: usize,
}

/// The rows drawn for one image, each list in the order of drawing.
pub(super) struct Draw {
    pub positives: Vec<usize>,
    pub negatives: Vec<usize>,
}

impl Draw {
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        self.positives.iter().chain(&self.negatives).copied()
    }
}

impl<'a> Sampler<'a> {
    /// Draws up to `count` boxes from each image. At most `positive_fraction` of that count,
    /// rounded down, are positives, and negatives fill the rest.
    ///
    /// The draw follows from `seed` and the verdicts alone, on any device. So give each training
    /// step its own seed, made from the step's number, and a resumed run repeats it.
    pub fn new(count: usize, positive_fraction: impl Into<f64>, seed: u64) -> Self {
        Self { count, positive_fraction: positive_fraction.into(), seed, scores: None }
    }

    /// Takes the negatives with the highest `scores`, and not random ones. NaN is lowest.
    ///
    /// There is a score for each box: `[B, N]` for anchors, and otherwise `[N]`. A last axis of 1
    /// may follow.
    pub fn hard_negatives(self, scores: &'a Tensor) -> Self {
        Self { scores: Some(scores), ..self }
    }

    /// `boxes` is the shape that the scores must have.
    pub(super) fn check(self, call: Call<'_>, boxes: &[usize]) -> Result<()> {
        let fraction = self.positive_fraction;
        if !(0.0..=1.0).contains(&fraction) {
            return Err(call.bad_argument(format!(
                "positive_fraction is {fraction}, but must be from 0 to 1"
            )));
        }
        self.scores.map_or(Ok(()), |scores| check_scores(call, scores, boxes))
    }

    /// Waits for the device, as the number of boxes drawn depends on the data.
    pub(super) fn draw(self, call: Call<'_>, pool: Pool<'_>) -> Result<Vec<Draw>> {
        let most = self.count.min(pool.len);
        let (keys, rows) = ops::top_k(&self.keys(call, pool)?, most)?;
        let (keys, rows) = (keys.start_read::<f32>()?, rows.start_read::<i32>()?);
        let (keys, rows) = (keys.wait()?, rows.wait()?);
        let best = |list: usize, wanted: usize| -> Vec<usize> {
            let places = (list * most..(list + 1) * most).take(wanted);
            let present = places.take_while(|&place| keys[place] > f32::NEG_INFINITY);
            present.map(|place| rows[place] as usize).collect()
        };
        // 0.29 of 100 is 29, though the product of the floats is just below it.
        let quota = (self.count as f64 * self.positive_fraction * (1.0 + 1e-12)) as usize;
        let draw = |image| {
            let positives = best(2 * image, quota.min(self.count));
            Draw { negatives: best(2 * image + 1, self.count - positives.len()), positives }
        };
        Ok((0..pool.images).map(draw).collect())
    }

    /// `[B, 2, N]`: each box's key among an image's positives, and among its negatives.
    fn keys(self, call: Call<'_>, pool: Pool<'_>) -> Result<Tensor> {
        let Pool { verdicts, rois, images, len, scored } = pool;
        let keys = call.output(&[images, 2, len], DType::F32)?;
        let copies = if rois.is_some() { 1 } else { images };
        let copies_of = move |images: Span| if rois.is_some() { Span::all(1) } else { images };
        let roi_dims = rois.map_or([0, 0], Rows::dims);
        let op = call.op;
        call.job(draw_kernel(), [Axis::parallel("images", images), Axis::parallel("rows", len)])
            .param("seed", Key(self.seed).scrambled().words())
            .param("are_rois", rois.is_some())
            .param("has_scores", self.scores.is_some())
            .param("scored_rows", scored)
            .read("verdicts", verdicts.storage(), [copies, len], |[images, rows]| {
                [copies_of(images), rows]
            })
            .read("rois", rois.map(|rois| rois.tensor.storage()), roi_dims, |[_, rows]| {
                [rows, Span::all(1)]
            })
            .read("scores", self.scores.map(Tensor::storage), [copies, scored], |[images, rows]| {
                [copies_of(images), rows.elements(1, scored)]
            })
            .write("keys", keys.storage(), [images, 2, len], |[images, rows]| {
                [images, Span::all(2), rows]
            })
            .on_report(move |status| {
                let (row, verdict) = (status[1], status[2] as i32);
                let message = format!(
                    "verdict {row} is {verdict}, but must be 0 (negative), 1 (positive) or 2 (ignored)"
                );
                Err(Error::InvalidData { op, message })
            })
            .run(|tile| Cost::flat(Cost::product(tile.map(Span::len)), 64, 6, 0))?;
        Ok(keys)
    }
}

/// Checks that `scores` has the shape `boxes`, perhaps with a last axis of 1.
pub(super) fn check_scores(call: Call<'_>, scores: &Tensor, boxes: &[usize]) -> Result<()> {
    match scores.shape().split_last() {
        Some((1, rest)) if rest == boxes => call.expect("scores", scores, DType::F32),
        _ => call.expect_shape("scores", scores, boxes, "the boxes"),
    }
}

pub(super) fn draw_kernel() -> Kernel {
    Kernel::new("detection/draw")
}

/// The indices of the boxes drawn from one image, as `i32` `[S]`: positives, and then negatives.
///
/// `verdicts` is `i32` `[N]`, as in [`Matches`](super::Matches). This call waits for the device, to
/// learn the result's length.
pub fn sample_boxes(verdicts: &Tensor, sampler: Sampler<'_>) -> Result<Tensor> {
    let call = Call::new("sample_boxes", verdicts.gpu());
    call.expect("verdicts", verdicts, DType::I32)?;
    let [len] = call.sizes("verdicts", verdicts.shape(), ["N"])?;
    sampler.check(call, &[len])?;
    let draws = sampler.draw(call, Pool { verdicts, rois: None, images: 1, len, scored: len })?;
    integers(call, draws.iter().flat_map(Draw::rows))
}

//! The loss of a classifier.

use super::focal::Focal;
use super::{Reduction, weigh};
use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span, Storage};
use crate::ops::axis::Along;
use crate::ops::reduce::sum_to;
use crate::ops::softmax::Normalizer;
use crate::ops::strips::Strips;
use crate::ops::{self, Comparison};
use crate::{DType, Error, Result, Tensor};

const PER_INVOCATION: usize = 16;

/// The options of [`cross_entropy`] and [`weighted_cross_entropy`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct CrossEntropy {
    ignored: Option<i32>,
    reduction: Reduction,
    label_smoothing: f64,
    gamma: f64,
}

impl CrossEntropy {
    /// The mean over all labels.
    pub fn new() -> Self {
        Self::default()
    }

    /// Elements with this label have no loss and no gradient, even if their logits are NaN. They do
    /// not count in the mean.
    pub fn ignore(self, label: i32) -> Self {
        Self { ignored: Some(label), ..self }
    }

    /// The fraction of each label that goes evenly to all classes, as in PyTorch: from 0 to 1. The
    /// default is 0.
    pub fn label_smoothing(self, fraction: impl Into<f64>) -> Self {
        Self { label_smoothing: fraction.into(), ..self }
    }

    /// Makes it a focal loss: each `-log(p)` is multiplied by `(1 - p)^gamma`, which lowers the
    /// terms that are nearly right. The default is 0, which changes nothing, and 2 is usual.
    pub fn focal(self, gamma: impl Into<f64>) -> Self {
        Self { gamma: gamma.into(), ..self }
    }

    /// How the terms are joined. The default is their mean.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }
}

fn forward_kernel() -> Kernel {
    Kernel::new("loss/cross_entropy")
}

fn gradient_kernel() -> Kernel {
    Kernel::new("loss/cross_entropy_gradient").with("per_invocation", PER_INVOCATION)
}

pub(super) fn kernels() -> Vec<Kernel> {
    vec![forward_kernel(), gradient_kernel()]
}

/// Untracked arguments, and what both passes know of each line of logits.
struct Lines {
    logits: Tensor,
    labels: Tensor,
    along: Along,
    normalizer: Normalizer,
    ignored: Option<i32>,
}

fn of_labels([outer, _, inner]: [Span; 3]) -> [Span; 2] {
    [outer, inner]
}

impl Lines {
    fn job<'a>(&'a self, call: Call<'a>, kernel: Kernel, classes: Axis) -> Job<'a, 3> {
        let Along { outer, len, inner } = self.along;
        let Normalizer { largest, total, .. } = &self.normalizer;
        call.job(kernel, [Axis::parallel("outer", outer), classes, Axis::parallel("inner", inner)])
            .param("class_count", len)
            .param("has_ignored", self.ignored.is_some())
            .param("ignored", i64::from(self.ignored.unwrap_or(0)))
            .read("logits", self.logits.storage(), [outer, len, inner], |tile| tile)
            .read("labels", self.labels.storage(), [outer, inner], of_labels)
            .read("largest", largest, [outer, inner], of_labels)
            .read("total", total, [outer, inner], of_labels)
    }

    /// Each label's loss, and a 1 for each that is not ignored.
    fn losses(&self, call: Call<'_>) -> Result<[Tensor; 2]> {
        let Along { outer, len, inner } = self.along;
        let (op, output) = (call.op, || call.output(self.labels.shape(), DType::F32));
        let (losses, counts) = (output()?, output()?);
        self.job(call, forward_kernel(), Axis::summed("classes", len))
            .write("losses", losses.storage(), [outer, inner], of_labels)
            .write("counts", counts.storage(), [outer, inner], of_labels)
            .on_report(move |words| {
                let (label, row) = (words[1] as i32, words[2]);
                let message = format!(
                    "label {label} in row {row} is out of range for {len} classes, which count \
                     from 0; correct it, or skip it with `CrossEntropy::ignore`"
                );
                Err(Error::InvalidData { op, message })
            })
            .run(|tile| Cost::flat(Cost::product(of_labels(tile).map(Span::len)), 64, 6, 0))?;
        Ok([losses, counts])
    }

    /// `gradient` is that of each label's loss, or one for all.
    fn gradient(&self, call: Call<'_>, gradient: &Storage) -> Result<Tensor> {
        let Along { outer, len, inner } = self.along;
        let output = call.output(self.logits.shape(), DType::F32)?;
        let per_label = gradient.words() == self.labels.len();
        let touched = move |tile| if per_label { of_labels(tile) } else { [Span::all(1); 2] };
        let job = self
            .job(call, gradient_kernel(), Axis::parallel("classes", len))
            .param("per_label", per_label)
            .read("gradient", gradient, touched([outer, len, inner].map(Span::all)), touched)
            .write("output", output.storage(), [outer, len, inner], |tile| tile);
        Strips::new(call, PER_INVOCATION, inner).run(job, 1, 2)?;
        Ok(output)
    }
}

/// `-log(softmax(logits)[label])`, for `logits` `[N, C, ..]` and `i32` `labels` `[N, ..]`.
///
/// With `[N, C, H, W]` and `[N, H, W]`, it is the loss of a segmentation. Logits of any size are
/// safe. A label that is neither ignored nor in `0..C` is an [`Error::InvalidData`] when the loss
/// or a gradient is read.
///
/// With label smoothing it holds several tensors of the logits' size. With class weights or a focal
/// factor it holds several of the labels' size.
///
/// ```
/// use inbounds::ops::{self, CrossEntropy};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let logits = Tensor::zeros(&gpu, [3, 2])?.tracked();
/// let labels = Tensor::from_slice(&gpu, [3], &[1, 255, 0])?;
/// let loss = ops::cross_entropy(&logits, &labels, CrossEntropy::new().ignore(255))?;
/// assert!((loss.to_scalar::<f32>()? - 2f32.ln()).abs() < 1e-5);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn cross_entropy(logits: &Tensor, labels: &Tensor, options: CrossEntropy) -> Result<Tensor> {
    options.loss(Call::new("cross_entropy", logits.gpu()), logits, labels, None)
}

/// [`cross_entropy`] in which each class's `-log(p)` is multiplied by its entry of `class_weights`
/// `[C]`: PyTorch's `weight`.
///
/// The mean divides by the sum of the counted labels' weights. If that sum is 0, so is the mean.
///
/// ```
/// use inbounds::ops::{self, CrossEntropy, Reduction};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let (logits, labels) = (Tensor::zeros(&gpu, [2, 2])?, Tensor::from_slice(&gpu, [2], &[0, 1])?);
/// let weights = Tensor::from_slice(&gpu, [2], &[1.0f32, 9.0])?;
/// let options = CrossEntropy::new().label_smoothing(0.1).reduction(Reduction::Sum);
/// let loss = ops::weighted_cross_entropy(&logits, &labels, &weights, options)?;
/// assert!((loss.to_scalar::<f32>()? - 10.0 * 2f32.ln()).abs() < 1e-4);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn weighted_cross_entropy(
    logits: &Tensor,
    labels: &Tensor,
    class_weights: &Tensor,
    options: CrossEntropy,
) -> Result<Tensor> {
    let call = Call::new("weighted_cross_entropy", logits.gpu());
    options.loss(call, logits, labels, Some(class_weights))
}

/// Checks that `logits` are `[N, C, ..]`, and `labels` `[N, ..]`.
pub(super) fn check_labels(call: Call<'_>, logits: &Tensor, labels: &Tensor) -> Result<()> {
    let shape = logits.shape();
    call.expect("logits", logits, DType::F32)?;
    call.expect("labels", labels, DType::I32)?;
    let [rows, _, rest @ ..] = shape else {
        return Err(call.bad_shape(format!("logits has shape {shape:?}, but must be [N, C, ..]")));
    };
    let wanted = [&[*rows], rest].concat();
    if labels.shape() != wanted {
        return Err(call.bad_shape(format!(
            "labels has shape {:?}, but must be {wanted:?}: that of logits {shape:?}, without the \
             classes in dimension 1",
            labels.shape()
        )));
    }
    Ok(())
}

impl CrossEntropy {
    fn loss(
        self,
        call: Call<'_>,
        logits: &Tensor,
        labels: &Tensor,
        class_weights: Option<&Tensor>,
    ) -> Result<Tensor> {
        check_labels(call, logits, labels)?;
        let (along, smoothing) = (Along::of(logits.shape(), 1), self.label_smoothing);
        if let Some(weights) = class_weights {
            let what = format!("the classes of logits {:?}", logits.shape());
            call.expect_shape("class_weights", weights, &[along.len], &what)?;
        }
        if !(0.0..=1.0).contains(&smoothing) {
            return Err(call.bad_argument(format!(
                "label_smoothing is {smoothing:?}, but must be from 0 to 1; 0.1 is usual"
            )));
        }
        let focal = (self.gamma != 0.0).then(|| Focal::new(call, self.gamma, None)).transpose()?;
        // With no classes, every label is ignored or refused.
        let is_plain =
            along.len == 0 || (class_weights.is_none() && focal.is_none() && smoothing == 0.0);

        let normalizer = Normalizer::of(call, along, logits.storage())?;
        let (op, ignored) = (call.op, self.ignored);
        let lines =
            Lines { logits: logits.detached(), labels: labels.clone(), along, normalizer, ignored };
        let [losses, counts] = lines.losses(call)?;
        let count = || Ok((&sum_to(call, &counts, &[])?).into());
        let reduction = if is_plain { self.reduction } else { Reduction::None };
        let (loss, joined) = reduction.join(call, losses, count)?;
        let loss = loss.with_rule([Some(logits)], move |gradient, _| {
            let call = Call::new(op, gradient.gpu());
            Ok([Some(lines.gradient(call, joined.divide(call, gradient)?.storage())?)])
        });
        if is_plain {
            return Ok(loss);
        }
        Composed { call, options: self, logits, labels, counts, class_weights, focal }.loss(loss)
    }
}

/// A cross-entropy with class weights, smoothing or a focal factor, composed of tracked operators.
struct Composed<'a> {
    call: Call<'a>,
    options: CrossEntropy,
    logits: &'a Tensor,
    labels: &'a Tensor,
    /// 1 for each label that is not ignored, and else 0.
    counts: Tensor,
    class_weights: Option<&'a Tensor>,
    focal: Option<Focal>,
}

impl Composed<'_> {
    /// `entropies` are the labels' plain terms.
    fn loss(&self, entropies: Tensor) -> Result<Tensor> {
        let (weights, smoothing) = (self.label_weights()?, self.options.label_smoothing);
        let terms = self.with_focal_factor(entropies)?;
        let terms = if smoothing > 0.0 {
            let own = weigh(self.call, &terms, &ops::mul(&weights, 1.0 - smoothing)?)?;
            ops::add(&own, &self.smoothed_terms()?)?
        } else {
            weigh(self.call, &terms, &weights)?
        };
        match self.options.reduction {
            Reduction::None => Ok(terms),
            Reduction::Sum => ops::sum_all(&terms),
            Reduction::Mean => {
                let (sum, total) = (ops::sum_all(&terms)?, ops::sum_all(&weights)?);
                let has_weight = ops::compare(&total, Comparison::NotEqual, 0)?;
                let mean = ops::div(&sum, &ops::select(&has_weight, &total, 1)?)?;
                ops::select(&has_weight, &mean, 0)
            }
        }
    }

    fn with_focal_factor(&self, entropies: Tensor) -> Result<Tensor> {
        match self.focal {
            Some(focal) => focal.modulate(self.call, &entropies),
            None => Ok(entropies),
        }
    }

    /// The weight of each label's class, and 0 for one that is ignored.
    fn label_weights(&self) -> Result<Tensor> {
        let Some(weights) = self.class_weights else { return Ok(self.counts.clone()) };
        // A label that this changes is ignored, or has been reported.
        let classes = ops::clamp(self.labels, 0, (weights.len() - 1) as f64)?;
        let picked = ops::gather(weights, 0, &classes.reshape([classes.len()])?)?;
        weigh(self.call, &picked.reshape(self.labels.shape())?, &self.counts)
    }

    /// The loss of the fraction of each label that goes to all classes.
    fn smoothed_terms(&self) -> Result<Tensor> {
        let (call, shape) = (self.call, self.logits.shape());
        // An ignored NaN would otherwise come back through the softmax's gradient.
        let logits = match self.options.ignored {
            Some(label) => {
                let labels = self.labels.reshape([&[shape[0], 1], &shape[2..]].concat())?;
                ops::select(&ops::compare(&labels, Comparison::NotEqual, label)?, self.logits, 0)?
            }
            None => self.logits.clone(),
        };
        let (logs, smoothing) = (ops::log_softmax(&logits, 1)?, self.options.label_smoothing);
        let (terms, factor) = match self.focal {
            Some(_) => (self.with_focal_factor(ops::mul(&logs, -1)?)?, smoothing / shape[1] as f64),
            None => (logs, -smoothing / shape[1] as f64),
        };
        let terms = match self.class_weights {
            Some(weights) => {
                let column = [&shape[1..2], &vec![1; shape.len() - 2]].concat();
                weigh(call, &terms, &ops::mul(weights, factor)?.reshape(column)?)?
            }
            None => ops::mul(&terms, factor)?,
        };
        weigh(call, &ops::sum(&terms, [1])?, &self.counts)
    }
}

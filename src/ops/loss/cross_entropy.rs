//! The loss of a classifier.

use super::Reduction;
use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span, Storage, kernel};
use crate::ops::axis::Along;
use crate::ops::reduce::sum_to;
use crate::ops::softmax::Normalizer;
use crate::{DType, Error, Result, Tensor};

const OP: &str = "cross_entropy";
const PER_INVOCATION: usize = 16;

/// The options of [`cross_entropy`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct CrossEntropy {
    ignored: Option<i32>,
    reduction: Reduction,
}

impl CrossEntropy {
    /// The mean over all labels.
    pub fn new() -> Self {
        Self::default()
    }

    /// Elements with this label have no loss and no gradient, and do not count in the mean.
    pub fn ignore(self, label: i32) -> Self {
        Self { ignored: Some(label), ..self }
    }

    /// How the terms are joined. The default is their mean.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }
}

fn forward_kernel() -> Kernel {
    kernel!("loss/cross_entropy")
}

fn gradient_kernel() -> Kernel {
    kernel!("loss/cross_entropy_gradient").with("per_invocation", PER_INVOCATION)
}

pub(in crate::ops) fn kernels() -> Vec<Kernel> {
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
        let Normalizer { largest, total } = &self.normalizer;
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
        let output = || call.output(self.labels.shape(), DType::F32);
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
                Err(Error::InvalidData { op: OP, message })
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
        self.job(call, gradient_kernel(), Axis::parallel("classes", len))
            .param("per_label", per_label)
            .read("gradient", gradient, touched([outer, len, inner].map(Span::all)), touched)
            .write("output", output.storage(), [outer, len, inner], |tile| tile)
            .run(|[outer, classes, inner]| {
                let spacing = classes.len().div_ceil(PER_INVOCATION);
                let each = classes.len().min(PER_INVOCATION) as u64;
                let invocations = Cost::product([outer.len(), spacing, inner.len()]);
                Cost::flat(invocations, 64, 2 * each + 4, each + 1)
            })?;
        Ok(output)
    }
}

/// `-log(softmax(logits)[label])`, for `logits` `[N, C, ..]` and `i32` `labels` `[N, ..]`.
///
/// With `[N, C, H, W]` and `[N, H, W]`, it is the loss of a segmentation. A label that is neither
/// ignored nor in `0..C` is an [`Error::InvalidData`] when the loss or a gradient is read.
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
    let (call, shape) = (Call::new(OP, logits.gpu()), logits.shape());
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
    let along = Along::of(shape, 1);
    let normalizer = Normalizer::of(call, along, logits.storage())?;
    let (labels, ignored) = (labels.clone(), options.ignored);
    let lines = Lines { logits: logits.detached(), labels, along, normalizer, ignored };
    let [losses, counts] = lines.losses(call)?;
    let count = || Ok((&sum_to(call, &counts, &[])?).into());
    let (loss, joined) = options.reduction.join(call, losses, count)?;
    Ok(loss.with_rule([Some(logits)], move |gradient, _| {
        let call = Call::new(OP, gradient.gpu());
        Ok([Some(lines.gradient(call, joined.divide(call, gradient)?.storage())?)])
    }))
}

//! The Dice loss of a segmentation.

use super::Reduction;
use super::cross_entropy::check_labels;
use crate::gpu::{Axis, Call, Job, Kernel, Span};
use crate::ops::axis::{self, Along};
use crate::ops::strips::Strips;
use crate::ops::teams::{self, Teams};
use crate::ops::{self, Comparison};
use crate::{DType, Error, Result, Tensor};

const PER_INVOCATION: usize = 16;
/// The terms that one invocation adds in a row, which keeps its sum accurate.
const MOST_TERMS: usize = 64;
/// Keeps the loss of two empty masks, and its gradient, finite.
const LEAST_SMOOTH: f64 = 1e-7;

/// The options of [`dice_loss`] and [`binary_dice_loss`].
///
/// Each class has the term `1 - (2 Σ p t + smooth) / (Σ p + Σ t + smooth)`, for its probabilities
/// `p` and its targets `t`. A class that is absent from both has a term of 0.
///
/// The loss holds its probabilities in memory, a tensor of the logits' size.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct DiceLoss {
    smooth: f64,
    ignored: Option<i32>,
    per_image: bool,
    reduction: Reduction,
}

impl Default for DiceLoss {
    fn default() -> Self {
        Self { smooth: 1.0, ignored: None, per_image: false, reduction: Reduction::default() }
    }
}

impl DiceLoss {
    /// The mean over the classes, each summed over the whole batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// What is added to the numerator and the denominator. The default is 1, and anything below
    /// 1e-7 counts as that.
    pub fn smooth(self, smooth: impl Into<f64>) -> Self {
        Self { smooth: smooth.into(), ..self }
    }

    /// Cells with this label, or this value in a binary target, count in no sum and have no gradient.
    pub fn ignore(self, label: i32) -> Self {
        Self { ignored: Some(label), ..self }
    }

    /// Whether each image has terms of its own, so that they are `[N, C]` and not `[C]`. Off by
    /// default.
    pub fn per_image(self, per_image: bool) -> Self {
        Self { per_image, ..self }
    }

    /// How the terms are joined. The default is their mean.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// `activate` makes probabilities of the logits. `targets` has their rank.
    fn loss(
        self,
        call: Call<'_>,
        logits: &Tensor,
        targets: &Tensor,
        activate: fn(&Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let smooth = self.smooth;
        if !(0.0..=f32::MAX.into()).contains(&smooth) {
            return Err(call.bad_argument(format!(
                "smooth is {smooth:?}, but must be at least 0 and finite as an f32"
            )));
        }
        // An ignored NaN would otherwise come back through the activation's gradient.
        let probabilities = activate(&match self.ignored {
            Some(label) => {
                ops::select(&ops::compare(targets, Comparison::NotEqual, label)?, logits, 0)?
            }
            None => logits.clone(),
        })?;
        let mut sums = plane_sums(call, &probabilities, targets, self.ignored)?;
        if !self.per_image {
            sums = ops::sum(&sums, [0])?;
        }
        let last = sums.shape().len() - 1;
        let column = |at| ops::slice(&sums, last, at..=at)?.reshape(&sums.shape()[..last]);
        // This form of the term loses no digits as it nears 0.
        let terms = ops::div(&column(0)?, &ops::add(&column(1)?, smooth.max(LEAST_SMOOTH))?)?;
        self.reduction.of_terms(call, &terms, None)
    }
}

fn sums_kernel() -> Kernel {
    Kernel::new("loss/dice_sums")
}

fn gradient_kernel() -> Kernel {
    Kernel::new("loss/dice_gradient").with("per_invocation", PER_INVOCATION)
}

pub(super) fn kernels() -> Vec<Kernel> {
    [teams::variants([sums_kernel()]), vec![gradient_kernel()]].concat()
}

/// Untracked probabilities `[images, classes, cells]`, and their targets or `i32` labels.
struct Masks {
    dims: [usize; 3],
    probabilities: Tensor,
    targets: Tensor,
    ignored: Option<i32>,
}

impl Masks {
    /// A job over the planes and a `last` axis, whose tiles touch the elements that `touched` gives.
    fn job<'a>(
        &'a self,
        call: Call<'a>,
        kernel: Kernel,
        last: Axis,
        touched: impl Fn([Span; 3]) -> [Span; 3] + Copy + 'a,
    ) -> Job<'a, 3> {
        let ([images, classes, _], are_labels) = (self.dims, self.targets.dtype() == DType::I32);
        let of_targets = move |[images, classes, cells]: [Span; 3]| {
            [images, if are_labels { Span::all(1) } else { classes }, cells]
        };
        let ignored = self.ignored.unwrap_or(0);
        let axes = [Axis::parallel("images", images), Axis::parallel("classes", classes), last];
        call.job(kernel, axes)
            .param("are_labels", are_labels)
            .param("has_ignored", self.ignored.is_some())
            .param("ignored", if are_labels { ignored as u32 } else { (ignored as f32).to_bits() })
            .read("probabilities", self.probabilities.storage(), self.dims, touched)
            .read(
                "targets",
                self.targets.storage(),
                of_targets(self.dims.map(Span::all)),
                move |t| of_targets(touched(t)),
            )
    }

    fn sums(&self, call: Call<'_>) -> Result<Tensor> {
        let ([images, classes, _], op, dtype) = (self.dims, call.op, self.targets.dtype());
        let teams = Teams::of_planes(call, self.dims).at_most(MOST_TERMS);
        let (runs, cost) = (teams.runs(), teams.cost(1, 2));
        let partial = call.scratch(2 * images * classes * runs)?;
        self.job(call, call.variant(sums_kernel()), Axis::parallel("runs", runs), teams.cells())
            .param("teams", teams.shape())
            .param("class_count", classes)
            .write("sums", &partial, [images, classes, runs], |tile| tile)
            .on_report(move |words| {
                let (label, target, image) = (words[1] as i32, f32::from_bits(words[1]), words[2]);
                let fault = match dtype {
                    DType::I32 => format!(
                        "label {label} in image {image} is out of range for {classes} classes, \
                         which count from 0"
                    ),
                    DType::F32 => format!("target {target:?} in image {image} is outside 0 to 1"),
                };
                let message = format!("{fault}; correct it, or skip it with `DiceLoss::ignore`");
                Err(Error::InvalidData { op, message })
            })
            .run(|[images, classes, runs]| cost([images, runs, classes]))?;
        let planes = Along { outer: images * classes, len: runs, inner: 2 };
        let sums = planes.reduce(call, axis::Reduction::Sum, &partial)?;
        Ok(Tensor::over(call.gpu, &[images, classes, 2], DType::F32, sums))
    }

    /// From the gradient of the sums to that of the probabilities, or else of the targets.
    fn gradient(&self, call: Call<'_>, gradient: &Tensor, of_targets: bool) -> Result<Tensor> {
        let [images, classes, cells] = self.dims;
        let output = call.output(self.probabilities.shape(), DType::F32)?;
        let job = self
            .job(call, gradient_kernel(), Axis::parallel("cells", cells), |tile| tile)
            .param("of_targets", of_targets)
            .read("gradient", gradient.storage(), [images, classes], |[n, c, _]| [n, c])
            .write("output", output.storage(), self.dims, |tile| tile);
        Strips::new(call, PER_INVOCATION, 1).run(job, 2, 3)?;
        Ok(output)
    }
}

/// `Σ p + t - 2 p t` and `Σ p + t` of each plane, as `[N, C, 2]`.
fn plane_sums(
    call: Call<'_>,
    probabilities: &Tensor,
    targets: &Tensor,
    ignored: Option<i32>,
) -> Result<Tensor> {
    let Along { outer, len, inner } = Along::of(probabilities.shape(), 1);
    call.element_count(&[outer, len, 2])?;
    let (dims, op) = ([outer, len, inner], call.op);
    let masks = Masks {
        dims,
        probabilities: probabilities.detached(),
        targets: targets.detached(),
        ignored,
    };
    Ok(masks.sums(call)?.with_rule(
        [Some(probabilities), Some(targets)],
        move |gradient, wanted| {
            let call = Call::new(op, gradient.gpu());
            let of =
                |input: usize| wanted[input].then(|| masks.gradient(call, gradient, input == 1));
            Ok([of(0).transpose()?, of(1).transpose()?])
        },
    ))
}

/// The [`DiceLoss`] of the softmax of `logits` `[N, C, ..]`, against `i32` `labels` `[N, ..]`.
///
/// A label that is neither ignored nor in `0..C` is an [`Error::InvalidData`] when the loss or a
/// gradient is read.
///
/// ```
/// use inbounds::ops::{self, DiceLoss};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// // Sure of class 0 in the first cell, and of class 1 in the other two.
/// let logits = Tensor::from_slice(&gpu, [1, 2, 3], &[200.0f32, 0.0, 0.0, 0.0, 200.0, 200.0])?;
/// let labels = Tensor::from_slice(&gpu, [1, 3], &[0, 1, 255])?;
/// let loss = ops::dice_loss(&logits, &labels, DiceLoss::new().ignore(255))?;
/// assert_eq!(loss.to_scalar::<f32>()?, 0.0);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn dice_loss(logits: &Tensor, labels: &Tensor, options: DiceLoss) -> Result<Tensor> {
    let (call, mut shape) = (Call::new("dice_loss", logits.gpu()), logits.shape().to_vec());
    check_labels(call, logits, labels)?;
    if shape[1] < 2 {
        return Err(call.bad_shape(format!(
            "logits {shape:?} has fewer than 2 classes, so its softmax is constant; for one mask, \
             use `binary_dice_loss`"
        )));
    }
    shape[1] = 1;
    options.loss(call, logits, &labels.reshape(shape)?, |logits| ops::softmax(logits, 1))
}

/// The [`DiceLoss`] of the sigmoid of `logits` `[N, C, ..]`, against `f32` `targets` of that shape.
/// Each channel is a mask of its own, so give a single mask as `[N, 1, H, W]`.
///
/// A target that is neither ignored nor from 0 to 1 is an [`Error::InvalidData`] when the loss or
/// a gradient is read.
///
/// ```
/// use inbounds::ops::{self, DiceLoss};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let logits = Tensor::zeros(&gpu, [1, 1, 2, 2])?;
/// let mask = Tensor::from_slice(&gpu, [1, 1, 2, 2], &[1.0f32, 1.0, 0.0, 0.0])?;
/// let loss = ops::binary_dice_loss(&logits, &mask, DiceLoss::new().smooth(0))?;
/// assert!((loss.to_scalar::<f32>()? - 0.5).abs() < 1e-6);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn binary_dice_loss(logits: &Tensor, targets: &Tensor, options: DiceLoss) -> Result<Tensor> {
    let (call, shape) = (Call::new("binary_dice_loss", logits.gpu()), logits.shape());
    call.expect("logits", logits, DType::F32)?;
    if shape.len() < 2 {
        return Err(call.bad_shape(format!("logits has shape {shape:?}, but must be [N, C, ..]")));
    }
    call.expect_shape("targets", targets, shape, "logits")?;
    options.loss(call, logits, targets, ops::sigmoid)
}

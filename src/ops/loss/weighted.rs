//! Losses with one term for each element.

use super::focal::{Focal, Quantity};
use super::{Reduction, check_weights, count, weighted, weighted_options};
use crate::gpu::Call;
use crate::ops::elementwise::{Function, Input};
use crate::ops::reduce::sum_to;
use crate::{DType, Result, Tensor};

/// The options of [`binary_cross_entropy`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct BinaryCrossEntropy<'a> {
    weights: Option<&'a Tensor>,
    reduction: Reduction,
}

/// The options of [`smooth_l1`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct SmoothL1<'a> {
    weights: Option<&'a Tensor>,
    reduction: Reduction,
    beta: f64,
}

impl Default for SmoothL1<'_> {
    fn default() -> Self {
        Self { weights: None, reduction: Reduction::default(), beta: 1.0 }
    }
}

/// The options of [`sigmoid_focal_loss`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct SigmoidFocalLoss<'a> {
    weights: Option<&'a Tensor>,
    reduction: Reduction,
    alpha: Option<f64>,
    gamma: f64,
}

impl Default for SigmoidFocalLoss<'_> {
    fn default() -> Self {
        Self { weights: None, reduction: Reduction::default(), alpha: Some(0.25), gamma: 2.0 }
    }
}

impl<'a> SigmoidFocalLoss<'a> {
    weighted_options!();

    /// The weight of a target of 1. One of 0 has `1 - alpha`. The default is 0.25.
    pub fn alpha(self, alpha: impl Into<f64>) -> Self {
        Self { alpha: Some(alpha.into()), ..self }
    }

    /// Gives every target a weight of 1, as torchvision's `alpha=-1` does.
    pub fn no_alpha(self) -> Self {
        Self { alpha: None, ..self }
    }

    /// How strongly easy terms are lowered. The default is 2, and 0 lowers none.
    pub fn gamma(self, gamma: impl Into<f64>) -> Self {
        Self { gamma: gamma.into(), ..self }
    }
}

impl<'a> BinaryCrossEntropy<'a> {
    weighted_options!();
}

impl<'a> SmoothL1<'a> {
    weighted_options!();

    /// The error below which the loss is a parabola. The default is 1, and 0 gives plain L1.
    pub fn beta(self, beta: impl Into<f64>) -> Self {
        Self { beta: beta.into(), ..self }
    }
}

#[derive(Clone, Copy)]
enum Loss {
    Logistic,
    SmoothL1 { beta: f32 },
    Focal(Focal),
}

/// A loss and its untracked arguments.
struct Terms {
    loss: Loss,
    input: Tensor,
    targets: Tensor,
}

impl Terms {
    fn elementwise(
        &self,
        call: Call<'_>,
        function: Function,
        weights: Input,
        beta: f32,
    ) -> Result<Tensor> {
        function.of(call, [(&self.input).into(), (&self.targets).into(), weights, beta.into()])
    }

    fn values(&self, call: Call<'_>, weights: Input) -> Result<Tensor> {
        match self.loss {
            Loss::Logistic => self.elementwise(call, Function::Logistic, weights, 0.0),
            Loss::SmoothL1 { beta } => self.elementwise(call, Function::SmoothL1, weights, beta),
            Loss::Focal(focal) => {
                focal.terms(call, Quantity::Loss, &self.input, Some(&self.targets), weights)
            }
        }
    }

    fn input_gradient(&self, call: Call<'_>, scales: &Tensor) -> Result<Tensor> {
        let scales = scales.into();
        match self.loss {
            Loss::Logistic => self.elementwise(call, Function::LogisticSlope, scales, 0.0),
            Loss::SmoothL1 { beta } => {
                self.elementwise(call, Function::SmoothL1Slope, scales, beta)
            }
            Loss::Focal(focal) => {
                focal.terms(call, Quantity::LogitSlope, &self.input, Some(&self.targets), scales)
            }
        }
    }

    fn target_gradient(&self, call: Call<'_>, scales: &Tensor) -> Result<Tensor> {
        let negated = || Function::Mul.of(call, [scales.into(), (-1.0).into()]);
        match self.loss {
            Loss::Logistic => weighted(call, &self.input, (&negated()?).into()),
            Loss::SmoothL1 { .. } => self.input_gradient(call, &negated()?),
            Loss::Focal(focal) => {
                let targets = Some(&self.targets);
                focal.terms(call, Quantity::TargetSlope, &self.input, targets, scales.into())
            }
        }
    }
}

/// What every loss of this file is given.
struct Arguments<'a> {
    /// What errors call the input.
    name: &'static str,
    input: &'a Tensor,
    targets: &'a Tensor,
    weights: Option<&'a Tensor>,
    reduction: Reduction,
}

impl Loss {
    fn of(self, call: Call<'_>, arguments: Arguments<'_>) -> Result<Tensor> {
        let Arguments { name, input, targets, weights, reduction } = arguments;
        call.expect(name, input, DType::F32)?;
        call.expect_shape("targets", targets, input.shape(), name)?;
        check_weights(call, weights, name, input.shape())?;
        let terms = Terms { loss: self, input: input.detached(), targets: targets.detached() };
        let factors = weights.map_or(1.0.into(), Input::from);
        let values = terms.values(call, factors.clone())?;
        let (loss, joined) = reduction.join(call, values, || count(call, weights, input.len()))?;
        let op = call.op;
        Ok(loss.with_rule([Some(input), Some(targets), weights], move |gradient, wanted| {
            let call = Call::new(op, gradient.gpu());
            let gradient = joined.divide(call, gradient)?;
            let scales = weighted(call, &gradient, factors.clone())?;
            let of_weights =
                || sum_to(call, &terms.values(call, (&gradient).into())?, factors.shape());
            Ok([
                wanted[0].then(|| terms.input_gradient(call, &scales)).transpose()?,
                wanted[1].then(|| terms.target_gradient(call, &scales)).transpose()?,
                wanted[2].then(of_weights).transpose()?,
            ])
        }))
    }
}

/// `-t * log(p) - (1 - t) * log(1 - p)`, where `p` is the sigmoid of a logit and `t` its target.
///
/// `logits` and the `f32` `targets` have one shape. Logits of any size are safe. A target outside 0
/// to 1 by more than 10⁻⁵ is an [`Error::InvalidData`](crate::Error::InvalidData) when the loss or
/// a gradient is read, unless its weight is 0.
pub fn binary_cross_entropy(
    logits: &Tensor,
    targets: &Tensor,
    options: BinaryCrossEntropy<'_>,
) -> Result<Tensor> {
    let call = Call::new("binary_cross_entropy", logits.gpu());
    let BinaryCrossEntropy { weights, reduction } = options;
    Loss::Logistic
        .of(call, Arguments { name: "logits", input: logits, targets, weights, reduction })
}

/// RetinaNet's loss: [`binary_cross_entropy`] times `(1 - p)^gamma`, where `p` is the probability
/// of the target, and times the target's weight by [`alpha`](SigmoidFocalLoss::alpha).
///
/// Its terms are torchvision's, but by default they are joined by their mean. The rules for logits
/// and targets are those of `binary_cross_entropy`. For one label among several classes, see
/// [`CrossEntropy::focal`](super::CrossEntropy::focal).
///
/// ```
/// use inbounds::ops::{self, SigmoidFocalLoss};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let (logits, targets) = (Tensor::zeros(&gpu, [4])?, Tensor::full(&gpu, [4], 1.0f32)?);
/// let loss = ops::sigmoid_focal_loss(&logits, &targets, SigmoidFocalLoss::new())?;
/// assert!((loss.to_scalar::<f32>()? - 0.25 * 0.5 * 0.5 * 2f32.ln()).abs() < 1e-6);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn sigmoid_focal_loss(
    logits: &Tensor,
    targets: &Tensor,
    options: SigmoidFocalLoss<'_>,
) -> Result<Tensor> {
    let call = Call::new("sigmoid_focal_loss", logits.gpu());
    let SigmoidFocalLoss { weights, reduction, alpha, gamma } = options;
    let arguments = Arguments { name: "logits", input: logits, targets, weights, reduction };
    Loss::Focal(Focal::new(call, gamma, alpha)?).of(call, arguments)
}

/// `e² / (2 * beta)` where `e`, which is `|input - target|`, is below `beta`, and `e - beta / 2`
/// elsewhere. `input` and `targets` have one shape.
pub fn smooth_l1(input: &Tensor, targets: &Tensor, options: SmoothL1<'_>) -> Result<Tensor> {
    let call = Call::new("smooth_l1", input.gpu());
    let SmoothL1 { weights, reduction, beta } = options;
    if !(0.0..=f32::MAX.into()).contains(&beta) {
        return Err(call.bad_argument(format!(
            "beta is {beta:?}, but must be at least 0 and finite as an f32"
        )));
    }
    // A driver may take a subnormal divisor for 0.
    let beta = Some(beta as f32).filter(|beta| beta.is_normal()).unwrap_or(0.0);
    Loss::SmoothL1 { beta }
        .of(call, Arguments { name: "input", input, targets, weights, reduction })
}

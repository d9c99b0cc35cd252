//! Losses with one term for each element.

use super::Reduction;
use crate::gpu::Call;
use crate::ops::elementwise::{Function, Input, aligned_size};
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

macro_rules! shared_options {
    () => {
        /// The mean of all terms, with no weights.
        pub fn new() -> Self {
            Self::default()
        }

        /// Multiplies the terms by `weights`, which broadcast to their shape. A weight of 0 shuts
        /// its term out, even a NaN, and that term does not count in the mean.
        pub fn weights(self, weights: &'a Tensor) -> Self {
            Self { weights: Some(weights), ..self }
        }

        /// How the terms are joined. The default is their mean.
        pub fn reduction(self, reduction: Reduction) -> Self {
            Self { reduction, ..self }
        }
    };
}

impl<'a> BinaryCrossEntropy<'a> {
    shared_options!();
}

impl<'a> SmoothL1<'a> {
    shared_options!();

    /// The error below which the loss is a parabola. The default is 1, and 0 gives plain L1.
    pub fn beta(self, beta: impl Into<f64>) -> Self {
        Self { beta: beta.into(), ..self }
    }
}

#[derive(Clone, Copy)]
enum Loss {
    Logistic,
    SmoothL1 { beta: f32 },
}

/// A loss and its untracked arguments.
struct Terms {
    loss: Loss,
    input: Tensor,
    targets: Tensor,
}

impl Terms {
    fn apply(&self, call: Call<'_>, functions: [Function; 2], weights: Input) -> Result<Tensor> {
        let (function, beta) = match self.loss {
            Loss::Logistic => (functions[0], 0.0),
            Loss::SmoothL1 { beta } => (functions[1], beta),
        };
        function.of(call, [(&self.input).into(), (&self.targets).into(), weights, beta.into()])
    }

    fn values(&self, call: Call<'_>, weights: Input) -> Result<Tensor> {
        self.apply(call, [Function::Logistic, Function::SmoothL1], weights)
    }

    fn input_gradient(&self, call: Call<'_>, scales: &Tensor) -> Result<Tensor> {
        self.apply(call, [Function::LogisticSlope, Function::SmoothL1Slope], scales.into())
    }

    fn target_gradient(&self, call: Call<'_>, scales: &Tensor) -> Result<Tensor> {
        let scales = Function::Mul.of(call, [scales.into(), (-1.0).into()])?;
        match self.loss {
            Loss::Logistic => weighted(call, &self.input, (&scales).into()),
            Loss::SmoothL1 { .. } => self.input_gradient(call, &scales),
        }
    }
}

/// `values * weights`, and 0 wherever a weight is.
fn weighted(call: Call<'_>, values: &Tensor, weights: Input) -> Result<Tensor> {
    Function::Weighted.of(call, [values.into(), 0.into(), weights])
}

/// How many of `len` terms have a weight other than 0.
fn count(call: Call<'_>, weights: Option<&Tensor>, len: usize) -> Result<Input> {
    let Some(weights) = weights else { return Ok((len as f32).into()) };
    let repeats = (len / weights.len().max(1)) as f32;
    let counts = Function::Counts.of(call, [repeats.into(), 0.into(), weights.into()])?;
    Ok((&sum_to(call, &counts, &[])?).into())
}

impl Loss {
    fn of(
        self,
        call: Call<'_>,
        (name, input): (&str, &Tensor),
        targets: &Tensor,
        (weights, reduction): (Option<&Tensor>, Reduction),
    ) -> Result<Tensor> {
        let shape = input.shape();
        call.expect(name, input, DType::F32)?;
        call.expect_shape("targets", targets, shape, name)?;
        if let Some(weights) = weights {
            call.expect("weights", weights, DType::F32)?;
            let (own, rank) = (weights.shape(), shape.len());
            let fits = |axis| [1, shape[axis]].contains(&aligned_size(own, axis, rank));
            if own.len() > rank || !(0..rank).all(fits) {
                return Err(call.bad_shape(format!(
                    "weights {own:?} do not broadcast to {name} {shape:?}; counted from the last, \
                     their sizes must be equal or 1, such as [N, 1] for [N, 4]"
                )));
            }
        }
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
/// to 1 is an [`Error::InvalidData`](crate::Error::InvalidData) when the loss or a gradient is read,
/// unless its weight is 0.
pub fn binary_cross_entropy(
    logits: &Tensor,
    targets: &Tensor,
    options: BinaryCrossEntropy<'_>,
) -> Result<Tensor> {
    let call = Call::new("binary_cross_entropy", logits.gpu());
    Loss::Logistic.of(call, ("logits", logits), targets, (options.weights, options.reduction))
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
    Loss::SmoothL1 { beta }.of(call, ("input", input), targets, (weights, reduction))
}

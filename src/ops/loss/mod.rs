//! Losses.

mod cross_entropy;
mod dice;
mod focal;
mod iou;
mod weighted;

pub use cross_entropy::{CrossEntropy, cross_entropy, weighted_cross_entropy};
pub use dice::{DiceLoss, binary_dice_loss, dice_loss};
pub use iou::{
    BoxIouLoss, box_iou_loss, complete_box_iou_loss, distance_box_iou_loss,
    generalized_box_iou_loss,
};
pub use weighted::{
    BinaryCrossEntropy, SigmoidFocalLoss, SmoothL1, binary_cross_entropy, sigmoid_focal_loss,
    smooth_l1,
};

use super::elementwise::{Function, Input, aligned_size};
use super::reduce::sum_to;
use crate::gpu::{Call, Kernel};
use crate::{DType, Result, Tensor};

pub(super) fn kernels() -> Vec<Kernel> {
    let kernels = cross_entropy::kernels().into_iter().chain(focal::kernels());
    kernels.chain(dice::kernels()).chain(iou::kernels()).collect()
}

/// The builders of the options that have `weights` and a `reduction`.
macro_rules! weighted_options {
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
use weighted_options;

/// How a loss joins its terms. Every loss holds all its terms in memory before it sums them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum, divided by the number of terms that are neither ignored nor of weight 0. The shape
    /// is `[]`.
    ///
    /// With no such terms, as in an empty batch, the loss and its gradient are 0. PyTorch gives NaN
    /// there, and its weighted mean counts terms of weight 0. For another divisor, take
    /// [`Sum`](Self::Sum) and [`div`](crate::ops::div).
    #[default]
    Mean,
    /// The sum. The shape is `[]`.
    Sum,
    /// Every term.
    None,
}

/// A reduction that has been made, with what its gradient needs.
struct Joined {
    /// What a mean divides by.
    divisor: Option<Input>,
}

impl Reduction {
    /// `count` gives the number of terms that count in a mean.
    fn join(
        self,
        call: Call<'_>,
        terms: Tensor,
        count: impl FnOnce() -> Result<Input>,
    ) -> Result<(Tensor, Joined)> {
        let divisor = match self {
            Self::None => return Ok((terms, Joined { divisor: None })),
            Self::Sum => None,
            Self::Mean => Some((&Function::Maximum.of(call, [count()?, 1.0.into()])?).into()),
        };
        let joined = Joined { divisor };
        Ok((joined.divide(call, &sum_to(call, &terms, &[])?)?, joined))
    }

    /// The loss from `terms` that carry their own gradient, and checked `weights`.
    fn of_terms(self, call: Call<'_>, terms: &Tensor, weights: Option<&Tensor>) -> Result<Tensor> {
        let terms = weights.map_or(Ok(terms.clone()), |weights| weigh(call, terms, weights))?;
        let count = || count(call, weights, terms.len());
        let (loss, joined) = self.join(call, terms.detached(), count)?;
        let (op, shape) = (call.op, terms.shape().to_vec());
        Ok(loss.with_rule([Some(&terms)], move |gradient, _| {
            let call = Call::new(op, gradient.gpu());
            let each = joined.divide(call, gradient)?;
            Ok([Some(Function::Copy.over(call, &shape, DType::F32, vec![(&each).into()])?)])
        }))
    }
}

impl Joined {
    /// The loss from the terms' sum, and likewise the terms' gradient from that of the loss.
    fn divide(&self, call: Call<'_>, value: &Tensor) -> Result<Tensor> {
        match &self.divisor {
            Some(divisor) => Function::Div.of(call, [value.into(), divisor.clone()]),
            None => Ok(value.clone()),
        }
    }
}

/// Checks that any `weights` broadcast to `shape`, which is that of `what`.
fn check_weights(
    call: Call<'_>,
    weights: Option<&Tensor>,
    what: &str,
    shape: &[usize],
) -> Result<()> {
    let Some(weights) = weights else { return Ok(()) };
    call.expect("weights", weights, DType::F32)?;
    let (own, rank) = (weights.shape(), shape.len());
    let fits = |axis| [1, shape[axis]].contains(&aligned_size(own, axis, rank));
    if own.len() > rank || !(0..rank).all(fits) {
        return Err(call.bad_shape(format!(
            "weights {own:?} do not broadcast to {what} {shape:?}; counted from the last, their \
             sizes must be equal or 1, such as [N, 1] for [N, 4]"
        )));
    }
    Ok(())
}

/// The untracked `values * weights`, and 0 wherever a weight is.
fn weighted(call: Call<'_>, values: &Tensor, weights: Input) -> Result<Tensor> {
    Function::Weighted.of(call, [values.into(), 0.into(), weights])
}

/// [`weighted`], with gradients. `weights` broadcast to the shape of `values`.
fn weigh(call: Call<'_>, values: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let (op, factors) = (call.op, Input::from(weights));
    let saved = weights.is_tracked().then(|| values.detached());
    let output = weighted(call, values, factors.clone())?;
    Ok(output.with_rule([Some(values), Some(weights)], move |gradient, wanted| {
        let call = Call::new(op, gradient.gpu());
        let of_weights =
            |values| sum_to(call, &weighted(call, &values, gradient.into())?, factors.shape());
        Ok([
            wanted[0].then(|| weighted(call, gradient, factors.clone())).transpose()?,
            saved.map(of_weights).transpose()?,
        ])
    }))
}

/// How many of `len` terms have a weight other than 0.
fn count(call: Call<'_>, weights: Option<&Tensor>, len: usize) -> Result<Input> {
    let Some(weights) = weights else { return Ok((len as f32).into()) };
    let repeats = (len / weights.len().max(1)) as f32;
    let counts = Function::Counts.of(call, [repeats.into(), 0.into(), weights.into()])?;
    Ok((&sum_to(call, &counts, &[])?).into())
}

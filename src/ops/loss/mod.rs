//! Losses.

mod cross_entropy;
mod weighted;

pub(super) use cross_entropy::kernels;
pub use cross_entropy::{CrossEntropy, cross_entropy};
pub use weighted::{BinaryCrossEntropy, SmoothL1, binary_cross_entropy, smooth_l1};

use super::elementwise::{Function, Input};
use super::sum_to;
use crate::gpu::Call;
use crate::{Result, Tensor};

/// How a loss joins its terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum, over the number of terms that are neither ignored nor of weight 0. With no such
    /// terms it is 0. The shape is `[]`.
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

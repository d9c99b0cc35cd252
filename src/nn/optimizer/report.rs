//! What a step reports.

use std::fmt;

/// What [`Optimizer::step`](super::Optimizer::step) did.
#[derive(Clone, Debug, PartialEq)]
#[must_use = "the step may have been skipped"]
#[non_exhaustive]
pub struct Step {
    /// The Euclidean norm of all gradients, before clipping. Infinity if one is not finite.
    pub gradient_norm: f64,
    /// Why nothing was changed, if so.
    pub skipped: Option<Skipped>,
}

/// Why a step was skipped, with the name of the first weight at fault. It prints as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Skipped {
    /// Its gradient holds a NaN or an infinity, or has a norm that no `f32` holds.
    Gradient(String),
    /// This running statistic of a batch norm would not be finite.
    Statistic(String),
    /// Its gradient is finite, but its new value or its optimiser state would not be.
    Update(String),
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gradient(name) => write!(f, "the gradient of {name:?} is not finite"),
            Self::Statistic(name) => write!(f, "the batch's statistic for {name:?} is not finite"),
            Self::Update(name) => write!(f, "the update of {name:?} overflows"),
        }
    }
}

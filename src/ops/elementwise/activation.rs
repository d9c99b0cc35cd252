//! Functions that other operators fuse.

use super::{Function, Unary};
use crate::gpu::{Call, Kernel};
use crate::{Result, Tensor};

/// A function that an operator applies to its result, in the same kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Activation {
    /// The result stays as it is.
    #[default]
    Identity,
    /// `max(x, 0)`.
    Relu,
    /// `x * sigmoid(x)`.
    Silu,
    /// `x * clamp(x / 6 + 1 / 2, 0, 1)`.
    HardSwish,
    /// `x` times the probability that a standard normal variable is below it.
    Gelu,
    /// [`Gelu`](Self::Gelu) by its approximation with `tanh`.
    GeluTanh,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
}

impl Activation {
    /// The variants after `Identity`, as shaders name them.
    pub(crate) const NAMES: &[&str] = &["Relu", "Silu", "HardSwish", "Gelu", "GeluTanh", "Sigmoid"];

    pub(crate) fn is_smooth(self) -> bool {
        !matches!(self, Self::Identity | Self::Relu)
    }

    /// What selects it in a kernel that it is [`fused_into`](Self::fused_into). `Identity` is 0.
    pub(crate) fn code(self) -> u32 {
        self as u32
    }

    /// The variant of `kernel` that can apply it. The smooth ones would make every kernel slow to
    /// compile, so they have their own.
    pub(crate) fn fused_into(self, kernel: Kernel) -> Kernel {
        match self.is_smooth() {
            true => kernel.with("smooth", true).with("activations", &Self::NAMES[1..]),
            false => kernel,
        }
    }

    /// If it has no [`backward`](Self::backward) from its output alone: the same as an operator of
    /// its own, for results that are tracked.
    pub(crate) fn unfused(self) -> Option<Unary> {
        match self {
            Self::Identity | Self::Relu => None,
            Self::Silu => Some(Unary::Silu),
            Self::HardSwish => Some(Unary::HardSwish),
            Self::Gelu => Some(Unary::Gelu),
            Self::GeluTanh => Some(Unary::GeluTanh),
            Self::Sigmoid => Some(Unary::Sigmoid),
        }
    }

    /// The gradient before this activation, from the one after it and the activated `output`.
    /// Only for those with no [`unfused`](Self::unfused) form.
    pub(crate) fn backward(
        self,
        call: Call<'_>,
        gradient: &Tensor,
        output: &Tensor,
    ) -> Result<Tensor> {
        match self {
            Self::Identity => Ok(gradient.clone()),
            Self::Relu => Function::ReluGradient.of(call, [gradient.into(), output.into()]),
            _ => Err(call.internal(format!("{self:?} was fused"))),
        }
    }
}

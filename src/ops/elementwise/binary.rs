//! Functions of two operands, and their gradients.

use super::{Derivative, Function, Input, Operand, with_derivatives};
use crate::gpu::Call;
use crate::ops::broadcast_shape;
use crate::{DType, Error, Result, Tensor};

/// What [`compare`](super::compare) asks of two values. Only `NotEqual` holds if either is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Comparison {
    /// `a == b`.
    Equal,
    /// `a != b`.
    NotEqual,
    /// `a < b`.
    Less,
    /// `a <= b`.
    LessOrEqual,
    /// `a > b`.
    Greater,
    /// `a >= b`.
    GreaterOrEqual,
}

impl Comparison {
    /// From the lowest, a bit for each of less, equal, greater and unordered.
    pub(super) fn relations(self) -> i32 {
        match self {
            Self::Equal => 0b0010,
            Self::NotEqual => 0b1101,
            Self::Less => 0b0001,
            Self::LessOrEqual => 0b0011,
            Self::Greater => 0b0100,
            Self::GreaterOrEqual => 0b0110,
        }
    }
}

/// A function of two operands of one type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Minimum,
    Maximum,
    Compare(Comparison),
    Pow,
    /// The remainder with the sign of `b`.
    Mod,
    /// The remainder with the sign of `a`.
    Fmod,
    /// `a` where it is positive, and else `a * b`.
    LeakyRelu,
    And,
    Or,
    Xor,
}

impl Binary {
    /// The function for operands that hold `dtype`, the type that it wants, and its third input.
    pub(super) fn lowered(self, dtype: DType) -> (Function, DType, i32) {
        use Function as F;
        let either = |float, integer| if dtype == DType::F32 { float } else { integer };
        let function = match self {
            Self::Add => either(F::Add, F::IntegerAdd),
            Self::Sub => either(F::Sub, F::IntegerSub),
            Self::Mul => either(F::Mul, F::IntegerMul),
            Self::Div => either(F::Div, F::IntegerDiv),
            Self::Minimum => either(F::Minimum, F::IntegerMinimum),
            Self::Maximum => either(F::Maximum, F::IntegerMaximum),
            Self::Compare(how) => {
                return (either(F::Compare, F::IntegerCompare), dtype, how.relations());
            }
            Self::Pow => either(F::Pow, F::IntegerPow),
            Self::Mod => either(F::Mod, F::IntegerMod),
            Self::Fmod => either(F::Fmod, F::IntegerFmod),
            Self::LeakyRelu => return (F::LeakyRelu, DType::F32, 0),
            Self::And => return (F::Logic, DType::I32, 0b100),
            Self::Or => return (F::Logic, DType::I32, 0b110),
            Self::Xor => return (F::Logic, DType::I32, 0b010),
        };
        (function, dtype, 0)
    }

    /// Its result, as the operator `op`. One of the operands must be a tensor.
    pub fn apply(self, op: &'static str, a: impl Operand, b: impl Operand) -> Result<Tensor> {
        let (a, b) = (a.given(), b.given());
        let tensors = [a.tensor(), b.tensor()];
        let Some(first) = tensors[0].or(tensors[1]) else {
            return Err(Error::Internal { op, message: "both operands are numbers".into() });
        };
        let call = Call::new(op, first.gpu());
        let (function, dtype, third) = self.lowered(first.dtype());
        let (a, b) = (a.checked(call, "a", dtype)?, b.checked(call, "b", dtype)?);
        let shape = broadcast_shape(call, &[("a", a.shape()), ("b", b.shape())])?;
        let output =
            function.over(call, &shape, dtype, vec![a.clone(), b.clone(), third.into()])?;
        Ok(with_derivatives(op, output, tensors, |side, output| {
            self.derivative(side == 0, a.clone(), b.clone(), output.into())
        }))
    }

    /// With respect to the first operand, or else the second.
    fn derivative(self, is_first: bool, a: Input, b: Input, output: Input) -> Derivative {
        use {Derivative::Through, Function as F};
        match (self, is_first) {
            (Self::Add, _) | (Self::Sub | Self::Mod | Self::Fmod, true) => Derivative::One,
            (Self::Sub, false) => Through(F::Mul, vec![(-1.0).into()]),
            (Self::Mul, true) => Through(F::Mul, vec![b]),
            (Self::Mul, false) => Through(F::Mul, vec![a]),
            (Self::Div, true) => Through(F::Div, vec![b]),
            (Self::Div, false) => Through(F::DivisorGradient, vec![a, b]),
            (Self::Maximum, true) | (Self::Minimum, false) => {
                Through(F::LargerGradient, vec![a, b])
            }
            (Self::Maximum, false) | (Self::Minimum, true) => {
                Through(F::LargerGradient, vec![b, a])
            }
            (Self::Pow, true) => Through(F::BaseGradient, vec![a, b]),
            (Self::Pow, false) => Through(F::ExponentGradient, vec![a, b, output]),
            (Self::Mod | Self::Fmod, false) => Through(F::ModulusGradient, vec![a, b, output]),
            (Self::LeakyRelu, true) => Through(F::LeakyReluGradient, vec![a, b]),
            (Self::LeakyRelu, false) => Through(F::LeakyReluSlopeGradient, vec![a]),
            (Self::Compare(_) | Self::And | Self::Or | Self::Xor, _) => Derivative::Zero,
        }
    }
}

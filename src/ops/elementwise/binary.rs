//! Functions of two operands, and their gradients.

use super::{Function, Input, Operand, broadcast_shape};
use crate::gpu::Call;
use crate::ops::reduce::sum_to;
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
#[cfg_attr(not(feature = "onnx"), allow(dead_code, reason = "only ONNX models use some"))]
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
    PRelu,
    And,
    Or,
    Xor,
}

impl Binary {
    /// The function for operands that hold `dtype`, the type that it wants, and its third input.
    fn lowered(self, dtype: DType) -> (Function, DType, i32) {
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
            Self::PRelu => return (F::PRelu, DType::F32, 0),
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
        if output.dtype() != DType::F32 {
            return Ok(output);
        }
        let shares = [0, 1].map(|side| {
            let tracked = tensors[side].filter(|tensor| tensor.is_tracked());
            tracked.map(|tensor| (self.share(side == 0, &a, &b), tensor.shape().to_vec()))
        });
        Ok(with_shares(op, output, tensors, shares))
    }

    /// An `i32` `base` to the power of an `f32`, rounded toward zero. A whole result is exact.
    #[cfg_attr(not(feature = "onnx"), allow(dead_code, reason = "only ONNX models use it"))]
    pub fn real_power(call: Call<'_>, base: &Tensor, exponent: &Tensor) -> Result<Tensor> {
        let rough = Self::Pow.apply(
            call.op,
            &super::Unary::Cast(DType::F32).apply(call.op, base)?,
            exponent,
        )?;
        Function::RealPow.of(call, [base, exponent, &rough].map(Into::into))
    }

    /// How the first operand, or else the second, gets its gradient.
    fn share(self, is_first: bool, a: &Input, b: &Input) -> Share {
        let (own, other) = if is_first { (a.clone(), b.clone()) } else { (b.clone(), a.clone()) };
        match self {
            Self::Add => Share::Whole,
            Self::Sub if is_first => Share::Whole,
            Self::Sub => Share::Through(Function::Mul, vec![(-1.0).into()]),
            Self::Mul => Share::Through(Function::Mul, vec![other]),
            Self::Div if is_first => Share::Through(Function::Div, vec![other]),
            Self::Div => Share::Through(Function::DivisorGradient, vec![other, own]),
            Self::Minimum => Share::Through(Function::LargerGradient, vec![other, own]),
            Self::Maximum => Share::Through(Function::LargerGradient, vec![own, other]),
            _ => Share::Refused,
        }
    }
}

/// How an input's gradient follows from the result's. It keeps alive only what that needs.
pub(super) enum Share {
    Whole,
    /// A function of the result's gradient and these.
    Through(Function, Vec<Input>),
    /// The result's gradient where this condition is as the flag says, and else 0.
    Where(Input, bool),
    Refused,
}

impl Share {
    /// The gradient in the result's shape.
    pub fn of(self, call: Call<'_>, gradient: &Tensor) -> Result<Tensor> {
        let (function, inputs) = match self {
            Self::Whole => return Ok(gradient.clone()),
            Self::Through(function, rest) => (function, [vec![gradient.into()], rest].concat()),
            Self::Where(flags, true) => (Function::Select, vec![flags, gradient.into(), 0.into()]),
            Self::Where(flags, false) => (Function::Select, vec![flags, 0.into(), gradient.into()]),
            Self::Refused => return Err(call.no_gradient()),
        };
        function.over(call, gradient.shape(), DType::F32, inputs)
    }
}

/// Gives `output` its rule, from the share and the shape of each input that is tracked.
pub(super) fn with_shares(
    op: &'static str,
    output: Tensor,
    inputs: [Option<&Tensor>; 2],
    shares: [Option<(Share, Vec<usize>)>; 2],
) -> Tensor {
    output.with_rule(inputs, move |gradient, _| {
        let call = Call::new(op, gradient.gpu());
        let [a, b] = shares.map(|wanted| {
            wanted.map(|(share, shape)| sum_to(call, &share.of(call, gradient)?, &shape))
        });
        Ok([a.transpose()?, b.transpose()?])
    })
}

//! Functions of one tensor, and their gradients.

use super::binary::Share;
use super::operand::Given;
use super::{Function, Input};
use crate::gpu::Call;
use crate::{DType, Result, Tensor};

/// A function of one tensor. `Abs`, `Relu`, `Clamp`, `Cast`, `Neg` and `Sign` take either type,
/// `Not` takes `i32`, and the others `f32`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(feature = "onnx"), allow(dead_code, reason = "only ONNX models use some"))]
pub(crate) enum Unary {
    Abs,
    Relu,
    /// Where `min` is above `max`, the result is `max`.
    Clamp {
        min: f64,
        max: f64,
    },
    Cast(DType),
    Exp,
    Log,
    Sqrt,
    Sigmoid,
    Silu,
    HardSwish,
    Neg,
    Sign,
    Reciprocal,
    Floor,
    Ceil,
    /// Ties go to the even number.
    Round,
    Tanh,
    Erf,
    Gelu,
    Sin,
    Cos,
    Atan,
    Softplus,
    LeakyRelu {
        slope: f32,
    },
    HardSigmoid {
        alpha: f32,
        beta: f32,
    },
    RoundToF16,
    IsNan,
    IsInf {
        negative: bool,
        positive: bool,
    },
    Not,
}

/// A bound past all values of `dtype` leaves its side open.
fn bounds(call: Call<'_>, min: f64, max: f64, dtype: DType) -> Result<[Input; 2]> {
    let [min, max] = match dtype {
        DType::F32 => [min, max].map(|bound| f64::from(bound as f32)),
        DType::I32 => [min.max(i32::MIN.into()), max.min(i32::MAX.into())],
    };
    let checked = |name, bound| Given::Float(bound).checked(call, name, dtype);
    Ok([checked("min", min)?, checked("max", max)?])
}

impl Unary {
    /// Its result, as the operator `op`.
    pub fn apply(self, op: &'static str, input: &Tensor) -> Result<Tensor> {
        let call = Call::new(op, input.gpu());
        if self == Self::Cast(input.dtype()) {
            return call.gpu.ensure_alive().map(|()| input.clone());
        }
        let (function, inputs) = self.lowered(call, input)?;
        let output = function.over(call, input.shape(), input.dtype(), inputs.clone())?;
        if output.dtype() != DType::F32 || !input.is_tracked() {
            return Ok(output);
        }
        let share = self.share(inputs, &output);
        Ok(output.with_rule([Some(input)], move |gradient, _| {
            Ok([Some(share.of(Call::new(op, gradient.gpu()), gradient)?)])
        }))
    }

    fn lowered(self, call: Call<'_>, input: &Tensor) -> Result<(Function, Vec<Input>)> {
        use Function as F;
        let (x, dtype) = (Input::from(input), input.dtype());
        let either = |float, integer| if dtype == DType::F32 { float } else { integer };
        let only = |dtype, function, inputs| {
            call.expect("input", input, dtype).map(|()| (function, inputs))
        };
        let float = |function| only(DType::F32, function, vec![input.into()]);
        match self {
            Self::Abs => Ok((either(F::Abs, F::IntegerAbs), vec![x])),
            Self::Relu => Ok((either(F::Relu, F::IntegerMaximum), vec![x, 0.into()])),
            Self::Clamp { min, max } => {
                let [min, max] = bounds(call, min, max, dtype)?;
                Ok((either(F::Clamp, F::IntegerClamp), vec![x, min, max]))
            }
            Self::Cast(_) => Ok((either(F::FromFloat, F::ToFloat), vec![x])),
            Self::Exp => float(F::Exp),
            Self::Log => float(F::Log),
            Self::Sqrt => float(F::Sqrt),
            Self::Sigmoid => float(F::Sigmoid),
            Self::Silu => float(F::Silu),
            Self::HardSwish => float(F::HardSwish),
            Self::Neg if dtype == DType::I32 => Ok((F::IntegerSub, vec![0.into(), x])),
            Self::Neg => Ok((F::Mul, vec![x, (-1.0).into()])),
            Self::Sign => Ok((either(F::Sign, F::IntegerClamp), vec![x, (-1).into(), 1.into()])),
            Self::Reciprocal => only(DType::F32, F::Div, vec![1.0.into(), x]),
            Self::Floor => float(F::Floor),
            Self::Ceil => float(F::Ceil),
            Self::Round => float(F::Round),
            Self::Tanh => float(F::Tanh),
            Self::Erf => float(F::Erf),
            Self::Gelu => float(F::Gelu),
            Self::Sin => float(F::Sin),
            Self::Cos => float(F::Cos),
            Self::Atan => float(F::Atan),
            Self::Softplus => float(F::Softplus),
            Self::LeakyRelu { slope } => only(DType::F32, F::PRelu, vec![x, slope.into()]),
            Self::HardSigmoid { alpha, beta } => {
                only(DType::F32, F::HardSigmoid, vec![x, alpha.into(), beta.into()])
            }
            Self::RoundToF16 => float(F::RoundToF16),
            Self::IsNan => only(DType::F32, F::Compare, vec![x, 0.into(), 0b1000.into()]),
            Self::IsInf { negative, positive } => {
                let [negative, positive] = [negative, positive].map(i32::from);
                only(DType::F32, F::IsInf, vec![x, negative.into(), positive.into()])
            }
            Self::Not => only(DType::I32, F::Logic, vec![x, 0.into(), 0b001.into()]),
        }
    }

    /// How the input gets its gradient, from the function's `inputs` or its `output`.
    fn share(self, inputs: Vec<Input>, output: &Tensor) -> Share {
        match self {
            Self::Abs => Share::Through(Function::AbsGradient, inputs),
            Self::Relu => Share::Through(Function::ReluGradient, vec![output.into()]),
            Self::Clamp { .. } => Share::Through(Function::ClampGradient, inputs),
            Self::Exp => Share::Through(Function::Mul, vec![output.into()]),
            Self::Log => Share::Through(Function::Div, inputs),
            Self::Sqrt => Share::Through(Function::SqrtGradient, vec![output.into()]),
            Self::Sigmoid => Share::Through(Function::SigmoidGradient, vec![output.into()]),
            Self::Silu => Share::Through(Function::SiluGradient, inputs),
            Self::HardSwish => Share::Through(Function::HardSwishGradient, inputs),
            _ => Share::Refused,
        }
    }
}

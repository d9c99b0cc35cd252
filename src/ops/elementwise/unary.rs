//! Functions of one tensor, and their gradients.

use super::operand::Given;
use super::{Derivative, Function, Input, with_derivatives};
use crate::gpu::Call;
use crate::{DType, Result, Tensor};

/// A function of one tensor. `Abs`, `Relu`, `Clamp`, `Cast`, `Neg` and `Sign` take either type,
/// `Not` takes `i32`, and the others `f32`.
#[derive(Clone, Copy, Debug, PartialEq)]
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
    GeluTanh,
    Sin,
    Cos,
    Atan,
    Softplus,
    Softsign,
    Mish,
    Elu {
        alpha: f64,
    },
    /// `clamp(x * slope + offset, 0, 1)`.
    HardSigmoid {
        slope: f32,
        offset: f32,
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
        Ok(with_derivatives(op, output, [Some(input)], |_, output| {
            self.derivative(inputs.clone(), output.into())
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
            Self::GeluTanh => float(F::GeluTanh),
            Self::Softsign => float(F::Softsign),
            Self::Mish => float(F::Mish),
            Self::Elu { alpha } => only(
                DType::F32,
                F::Elu,
                vec![x, Given::Float(alpha).checked(call, "alpha", DType::F32)?],
            ),
            Self::HardSigmoid { slope, offset } => {
                only(DType::F32, F::HardSigmoid, vec![x, slope.into(), offset.into()])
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

    /// From the `inputs` of the lowered function, or its `output`.
    fn derivative(self, inputs: Vec<Input>, output: Input) -> Derivative {
        use Function as F;
        let (function, saved) = match self {
            Self::Cast(_) | Self::RoundToF16 => return Derivative::One,
            Self::Sign | Self::Floor | Self::Ceil | Self::Round => return Derivative::Zero,
            Self::IsNan | Self::IsInf { .. } | Self::Not => return Derivative::Zero,
            Self::Neg => (F::Mul, vec![(-1.0).into()]),
            Self::Relu => (F::ReluGradient, vec![output]),
            Self::Exp => (F::Mul, vec![output]),
            Self::Sqrt => (F::SqrtGradient, vec![output]),
            Self::Sigmoid => (F::SigmoidGradient, vec![output]),
            Self::Tanh => (F::TanhGradient, vec![output]),
            Self::HardSigmoid { slope, .. } => (F::HardSigmoidGradient, vec![output, slope.into()]),
            Self::Abs => (F::AbsGradient, inputs),
            Self::Clamp { .. } => (F::ClampGradient, inputs),
            Self::Log => (F::Div, inputs),
            Self::Reciprocal => (F::DivisorGradient, inputs),
            Self::Silu => (F::SiluGradient, inputs),
            Self::HardSwish => (F::HardSwishGradient, inputs),
            Self::Erf => (F::ErfGradient, inputs),
            Self::Gelu => (F::GeluGradient, inputs),
            Self::GeluTanh => (F::GeluTanhGradient, inputs),
            Self::Sin => (F::SinGradient, inputs),
            Self::Cos => (F::CosGradient, inputs),
            Self::Atan => (F::AtanGradient, inputs),
            Self::Softplus => (F::SoftplusGradient, inputs),
            Self::Softsign => (F::SoftsignGradient, inputs),
            Self::Mish => (F::MishGradient, inputs),
            Self::Elu { .. } => (F::EluGradient, inputs),
        };
        Derivative::Through(function, saved)
    }
}

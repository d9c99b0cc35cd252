//! Functions of one tensor, and their gradients.

use super::{Derivative, Function, Input, number_bits, with_derivatives};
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
fn bounds(call: Call<'_>, min: f64, max: f64, dtype: DType) -> Result<[i32; 2]> {
    let [min, max] = match dtype {
        DType::F32 => [min, max].map(|bound| f64::from(bound as f32)),
        DType::I32 => [min.max(i32::MIN.into()), max.min(i32::MAX.into())],
    };
    let bits = |name, bound| number_bits(call, name, bound, dtype).map(u32::cast_signed);
    Ok([bits("min", min)?, bits("max", max)?])
}

impl Unary {
    /// Its result, as the operator `op`.
    pub fn apply(self, op: &'static str, input: &Tensor) -> Result<Tensor> {
        let call = Call::new(op, input.gpu());
        if self == Self::Cast(input.dtype()) {
            return call.gpu.ensure_alive().map(|()| input.clone());
        }
        let (function, dtype, inputs) = self.lowered(call, Input::from(input), input.dtype())?;
        call.expect("input", input, dtype)?;
        let output = function.over(call, input.shape(), input.dtype(), inputs.clone())?;
        Ok(with_derivatives(op, output, [Some(input)], |_, output| {
            self.derivative(inputs.clone(), output.into())
        }))
    }

    /// The function for an `x` that holds `dtype`, the type that it wants, and its inputs. An
    /// `i32` among those stands for its bits.
    pub(super) fn lowered<T: From<f32> + From<i32>>(
        self,
        call: Call<'_>,
        x: T,
        dtype: DType,
    ) -> Result<(Function, DType, Vec<T>)> {
        use Function as F;
        let either = |float, integer, inputs| {
            (if dtype == DType::F32 { float } else { integer }, dtype, inputs)
        };
        let float = |function, inputs| (function, DType::F32, inputs);
        Ok(match self {
            Self::Abs => either(F::Abs, F::IntegerAbs, vec![x]),
            Self::Relu => either(F::Relu, F::IntegerMaximum, vec![x, 0.into()]),
            Self::Clamp { min, max } => {
                let [min, max] = bounds(call, min, max, dtype)?;
                either(F::Clamp, F::IntegerClamp, vec![x, min.into(), max.into()])
            }
            Self::Cast(_) => either(F::FromFloat, F::ToFloat, vec![x]),
            Self::Exp => float(F::Exp, vec![x]),
            Self::Log => float(F::Log, vec![x]),
            Self::Sqrt => float(F::Sqrt, vec![x]),
            Self::Sigmoid => float(F::Sigmoid, vec![x]),
            Self::Silu => float(F::Silu, vec![x]),
            Self::HardSwish => float(F::HardSwish, vec![x]),
            Self::Neg if dtype == DType::I32 => (F::IntegerSub, dtype, vec![0.into(), x]),
            Self::Neg => float(F::Mul, vec![x, (-1.0).into()]),
            Self::Sign => either(F::Sign, F::IntegerClamp, vec![x, (-1).into(), 1.into()]),
            Self::Reciprocal => float(F::Div, vec![1.0.into(), x]),
            Self::Floor => float(F::Floor, vec![x]),
            Self::Ceil => float(F::Ceil, vec![x]),
            Self::Round => float(F::Round, vec![x]),
            Self::Tanh => float(F::Tanh, vec![x]),
            Self::Erf => float(F::Erf, vec![x]),
            Self::Gelu => float(F::Gelu, vec![x]),
            Self::Sin => float(F::Sin, vec![x]),
            Self::Cos => float(F::Cos, vec![x]),
            Self::Atan => float(F::Atan, vec![x]),
            Self::Softplus => float(F::Softplus, vec![x]),
            Self::GeluTanh => float(F::GeluTanh, vec![x]),
            Self::Softsign => float(F::Softsign, vec![x]),
            Self::Mish => float(F::Mish, vec![x]),
            Self::Elu { alpha } => {
                let alpha = number_bits(call, "alpha", alpha, DType::F32)?.cast_signed();
                float(F::Elu, vec![x, alpha.into()])
            }
            Self::HardSigmoid { slope, offset } => {
                float(F::HardSigmoid, vec![x, slope.into(), offset.into()])
            }
            Self::RoundToF16 => float(F::RoundToF16, vec![x]),
            Self::IsNan => float(F::Compare, vec![x, 0.into(), 0b1000.into()]),
            Self::IsInf { negative, positive } => {
                let [negative, positive] = [negative, positive].map(i32::from);
                float(F::IsInf, vec![x, negative.into(), positive.into()])
            }
            Self::Not => (F::Logic, DType::I32, vec![x, 0.into(), 0b001.into()]),
        })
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

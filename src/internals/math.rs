//! The functions that only ONNX models reach, by name.

use crate::ops::{Binary, Extreme, Reduce, Unary};
use crate::{Result, Tensor};

/// The function `name` of `a`, and of `b` if it has two operands. Reductions are over axis 1.
/// `None` if there is no such function.
pub fn math(name: &'static str, a: &Tensor, b: &Tensor) -> Option<Result<Tensor>> {
    let unary = |function: Unary| function.apply(name, a);
    let binary = |function: Binary| function.apply(name, a, b);
    Some(match name {
        "neg" => unary(Unary::Neg),
        "sign" => unary(Unary::Sign),
        "reciprocal" => unary(Unary::Reciprocal),
        "floor" => unary(Unary::Floor),
        "ceil" => unary(Unary::Ceil),
        "round" => unary(Unary::Round),
        "tanh" => unary(Unary::Tanh),
        "erf" => unary(Unary::Erf),
        "sin" => unary(Unary::Sin),
        "cos" => unary(Unary::Cos),
        "atan" => unary(Unary::Atan),
        "softplus" => unary(Unary::Softplus),
        "leaky_relu" => unary(Unary::LeakyRelu { slope: 0.25 }),
        "hard_sigmoid" => unary(Unary::HardSigmoid { alpha: 0.25, beta: 0.5 }),
        "hard_swish" => unary(Unary::HardSwish),
        "round_to_f16" => unary(Unary::RoundToF16),
        "is_nan" => unary(Unary::IsNan),
        "is_minus_infinity" => unary(Unary::IsInf { negative: true, positive: false }),
        "not" => unary(Unary::Not),
        "pow" => binary(Binary::Pow),
        "mod" => binary(Binary::Mod),
        "fmod" => binary(Binary::Fmod),
        "prelu" => binary(Binary::PRelu),
        "and" => binary(Binary::And),
        "or" => binary(Binary::Or),
        "xor" => binary(Binary::Xor),
        "prod" => Reduce::Prod.apply(name, a, &[1]),
        "mean" => Reduce::Mean.apply(name, a, &[1]),
        "max" => Reduce::Max.apply(name, a, &[1]),
        "min" => Reduce::Min.apply(name, a, &[1]),
        "argmin" => Extreme::Min.position(name, a, 1, false),
        "last_argmax" => Extreme::Max.position(name, a, 1, true),
        _ => return None,
    })
}

//! The functions of floats that only models have, and the gated units.

use super::arithmetic::MUL;
use super::prelude::*;
use super::unary::{gelu_of, on_device, swish};
use crate::ops::{Function, Unary};

pub(super) const OPERATORS: &[Entry] = &[
    ("Tan", 1..=1, |node| of_floats(node, Function::Tan, &[])),
    ("Asin", 1..=1, |node| of_floats(node, Function::Asin, &[])),
    ("Acos", 1..=1, |node| of_floats(node, Function::Acos, &[])),
    ("Sinh", 1..=1, |node| of_floats(node, Function::Sinh, &[])),
    ("Cosh", 1..=1, |node| of_floats(node, Function::Cosh, &[])),
    ("Asinh", 1..=1, |node| of_floats(node, Function::Asinh, &[])),
    ("Acosh", 1..=1, |node| of_floats(node, Function::Acosh, &[])),
    ("Atanh", 1..=1, |node| of_floats(node, Function::Atanh, &[])),
    ("Expm1", 1..=1, |node| of_floats(node, Function::Expm1, &[])),
    ("Log1p", 1..=1, |node| of_floats(node, Function::Log1p, &[])),
    ("Elu", 1..=1, |node| {
        on_device(Unary::Elu { alpha: node.float("alpha")?.unwrap_or(1.0).into() })
    }),
    ("Selu", 1..=1, |node| {
        of_floats(node, Function::Selu, &[("alpha", 1.673_263_2), ("gamma", 1.050_701)])
    }),
    ("Celu", 1..=1, |node| of_floats(node, Function::Celu, &[("alpha", 1.0)])),
    ("ThresholdedRelu", 1..=1, |node| {
        of_floats(node, Function::ThresholdedRelu, &[("alpha", 1.0)])
    }),
    ("Shrink", 1..=1, |node| of_floats(node, Function::Shrink, &[("bias", 0.0), ("lambd", 0.5)])),
    ("SwiGLU", 2..=2, |node| swish(node).map(gating)),
    ("GeGLU", 2..=2, |node| gelu_of(node).map(gating)),
];

/// The `attributes`, each with its default, are the function's further inputs.
fn of_floats(node: &mut Node, function: Function, attributes: &[(&str, f32)]) -> Result<Operator> {
    let mut numbers = [0.0; 2];
    for (number, &(name, default)) in numbers.iter_mut().zip(attributes) {
        *number = node.float(name)?.unwrap_or(default);
    }
    let operator = Operator::single(move |inputs| {
        let operands = [(&inputs.floats(0)?).into(), numbers[0].into(), numbers[1].into()];
        Ok(inputs.value(0)?.like(function.of(inputs.call, operands)?))
    });
    Ok(operator.with_shape(ShapeRule::keeping()))
}

/// The second input times `gate` of the first.
fn gating(gate: Operator) -> Operator {
    Operator::single(move |inputs| {
        let (call, a, b) = (inputs.call, inputs.value(0)?, inputs.value(1)?);
        if a.shape() != b.shape() {
            return Err(call.bad_shape(format!(
                "A is {:?} and B is {:?}, but they must be equal",
                a.shape(),
                b.shape()
            )));
        }
        MUL.apply(call, &gate.run(inputs)?[0], b)
    })
}

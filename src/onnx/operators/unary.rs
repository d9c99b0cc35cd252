//! Functions of each element alone.

use super::arithmetic::{MAX, MIN, MUL};
use super::prelude::*;
use crate::onnx::element::Numbers::{Floats, Integers};
use crate::onnx::host::{as_on_device, stay_on_host};
use crate::ops::{Activation, Binary, Unary};

pub(super) const OPERATORS: &[Entry] = &[
    ("Abs", 1..=1, |_| ABS.operator()),
    ("Neg", 1..=1, |_| {
        UnaryFunction { floats: Some(|x| -x), ..on_integers(Unary::Neg, i64::checked_neg) }
            .operator()
    }),
    ("Not", 1..=1, |_| on_integers(Unary::Not, |x| Some((x == 0).into())).operator()),
    ("Ceil", 1..=1, |_| on_floats(Unary::Ceil, f32::ceil)),
    ("Floor", 1..=1, |_| on_floats(Unary::Floor, f32::floor)),
    ("Round", 1..=1, |_| on_floats(Unary::Round, f32::round_ties_even)),
    ("Reciprocal", 1..=1, |_| on_floats(Unary::Reciprocal, f32::recip)),
    ("Sqrt", 1..=1, |_| on_floats(Unary::Sqrt, f32::sqrt)),
    ("Exp", 1..=1, |_| on_device(Unary::Exp)),
    ("Log", 1..=1, |_| on_device(Unary::Log)),
    ("Sign", 1..=1, |_| on_integers(Unary::Sign, |x| Some(x.signum())).operator()),
    ("Sin", 1..=1, |_| on_device(Unary::Sin)),
    ("Cos", 1..=1, |_| on_device(Unary::Cos)),
    ("Atan", 1..=1, |_| on_device(Unary::Atan)),
    ("Tanh", 1..=1, |_| on_device(Unary::Tanh)),
    ("Erf", 1..=1, |_| on_device(Unary::Erf)),
    ("Softplus", 1..=1, |_| on_device(Unary::Softplus)),
    ("IsNaN", 1..=1, |_| on_device(Unary::IsNan)),
    ("IsInf", 1..=1, is_inf),
    ("Relu", 1..=1, |_| Ok(activation(Activation::Relu))),
    ("HardSwish", 1..=1, |_| Ok(activation(Activation::HardSwish))),
    ("Sigmoid", 1..=1, |_| Ok(on_device(Unary::Sigmoid)?.with_role(Role::Gate(Activation::Silu)))),
    ("HardSigmoid", 1..=1, hard_sigmoid),
    ("LeakyRelu", 1..=1, leaky_relu),
    ("Swish", 1..=1, swish),
    ("Mish", 1..=1, |_| on_device(Unary::Mish)),
    ("Gelu", 1..=1, gelu_of),
    ("Softsign", 1..=1, |_| on_device(Unary::Softsign)),
    ("Clip", 1..=3, clip),
];

pub(super) fn apply(call: Call<'_>, function: Unary, value: &Value) -> Result<Value> {
    let tensor = function.apply(call.op, &value.tensor(call)?)?;
    match function {
        Unary::IsNan | Unary::IsInf { .. } | Unary::Not => {
            Ok(Value::on_device(ElementType::Bool, tensor))
        }
        _ => Value::range_checked(call, value.element_type(), tensor),
    }
}

/// A function of one number: on the device, and on the host where shapes may need it. The host has
/// only those whose results are the same on every device.
#[derive(Clone, Copy)]
pub(super) struct UnaryFunction {
    device: Unary,
    floats: Option<fn(f32) -> f32>,
    integers: Option<fn(i64) -> Option<i64>>,
}

pub(super) const ABS: UnaryFunction =
    UnaryFunction { floats: Some(f32::abs), ..on_integers(Unary::Abs, i64::checked_abs) };

impl UnaryFunction {
    pub fn apply(self, call: Call<'_>, value: &Value) -> Result<Value> {
        let (element, shape) = (value.element_type(), value.shape());
        match (value.host().filter(|_| stay_on_host(&[value], shape)), self.floats, self.integers) {
            (Some(Floats(all)), Some(function), _) => {
                match all.iter().map(|&x| as_on_device([x], function(x))).collect() {
                    Some(results) => Ok(Value::of_floats(element, shape, results)),
                    None => apply(call, self.device, value),
                }
            }
            (Some(Integers(all)), _, Some(function)) => {
                Value::checked(call, element, shape, all.iter().copied().map(function))
            }
            _ => apply(call, self.device, value),
        }
    }

    fn operator(self) -> Result<Operator> {
        let operator = Operator::single(move |inputs| self.apply(inputs.call, inputs.value(0)?));
        Ok(operator.with_link(Link::Unary(self.device)))
    }
}

pub(super) fn on_device(device: Unary) -> Result<Operator> {
    UnaryFunction { device, floats: None, integers: None }.operator()
}

fn on_floats(device: Unary, floats: fn(f32) -> f32) -> Result<Operator> {
    UnaryFunction { device, floats: Some(floats), integers: None }.operator()
}

const fn on_integers(device: Unary, integers: fn(i64) -> Option<i64>) -> UnaryFunction {
    UnaryFunction { device, floats: None, integers: Some(integers) }
}

fn function_of(activation: Activation) -> Option<Unary> {
    activation.unfused().or((activation == Activation::Relu).then_some(Unary::Relu))
}

pub(super) fn activate(call: Call<'_>, activation: Activation, value: &Value) -> Result<Value> {
    match function_of(activation) {
        Some(Unary::Relu) if value.is_wide() => MAX.with_number(call, value, 0.0),
        Some(function) => apply(call, function, value),
        None => Ok(value.clone()),
    }
}

/// A function that a convolution can also apply in its own kernel.
pub(in crate::onnx) fn activation(activation: Activation) -> Operator {
    let operator =
        Operator::single(move |inputs| activate(inputs.call, activation, inputs.value(0)?));
    let link = function_of(activation).map(Link::Unary);
    Operator { link, ..operator.with_role(Role::Activation(activation)) }
}

fn is_inf(node: &mut Node) -> Result<Operator> {
    let negative = node.flag("detect_negative", true)?;
    on_device(Unary::IsInf { negative, positive: node.flag("detect_positive", true)? })
}

fn leaky_relu(node: &mut Node) -> Result<Operator> {
    let slope = node.float("alpha")?.unwrap_or(0.01);
    Ok(Operator::single(move |inputs| {
        Ok(inputs.value(0)?.like(ops::leaky_relu(&inputs.tensor(0)?, slope)?))
    })
    .with_link(Link::WithNumber(Binary::LeakyRelu, slope)))
}

fn hard_sigmoid(node: &mut Node) -> Result<Operator> {
    let (alpha, beta) = (node.float("alpha")?.unwrap_or(0.2), node.float("beta")?.unwrap_or(0.5));
    // Exporters write a sixth to seven digits.
    let is_gate = (alpha - 1.0 / 6.0).abs() < 1e-7 && beta == 0.5;
    let role = if is_gate { Role::Gate(Activation::HardSwish) } else { Role::Other };
    Ok(on_device(Unary::HardSigmoid { slope: alpha, offset: beta })?.with_role(role))
}

pub(super) fn swish(node: &mut Node) -> Result<Operator> {
    Ok(match node.float("alpha")?.unwrap_or(1.0) {
        1.0 => activation(Activation::Silu),
        alpha => Operator::single(move |inputs| {
            let (call, x) = (inputs.call, inputs.value(0)?);
            MUL.apply(call, x, &apply(call, Unary::Sigmoid, &MUL.with_number(call, x, alpha)?)?)
        }),
    })
}

pub(super) fn gelu_of(node: &mut Node) -> Result<Operator> {
    node.choice("approximate", &[("none", false), ("tanh", true)]).map(gelu)
}

pub(in crate::onnx) fn gelu(by_tanh: bool) -> Operator {
    let function = if by_tanh { Unary::GeluTanh } else { Unary::Gelu };
    Operator::single(move |inputs| apply(inputs.call, function, inputs.value(0)?))
        .with_role(Role::Gelu { by_tanh })
        .with_link(Link::Unary(function))
}

fn clip(node: &mut Node) -> Result<Operator> {
    let bound = |index, open: f64| match node.is_given(index) {
        true => node.constant(index)?.lone_float().map(f64::from),
        false => Some(open),
    };
    let bounds = bound(1, f64::NEG_INFINITY).zip(bound(2, f64::INFINITY));
    let link = bounds.map(|(min, max)| Link::Unary(Unary::Clamp { min, max }));
    let operator = Operator::single(|inputs| {
        let (call, data) = (inputs.call, inputs.value(0)?);
        let bounds = [1, 2].map(|index| inputs.optional(index));
        inputs.if_given(1, Inputs::expect_one)?;
        inputs.if_given(2, Inputs::expect_one)?;
        let known = bounds.iter().flatten().all(|bound| bound.host().is_some());
        if known && !stay_on_host(&[data], data.shape()) {
            let min = inputs.if_given(1, Inputs::real)?.unwrap_or(f64::NEG_INFINITY);
            let max = inputs.if_given(2, Inputs::real)?.unwrap_or(f64::INFINITY);
            return apply(call, Unary::Clamp { min, max }, data);
        }
        [MAX, MIN].iter().zip(bounds).try_fold(data.clone(), |value, (function, bound)| match bound
        {
            Some(bound) => {
                function.apply(call, &value, &bound.reshaped(call, &[])?.with_float_type_of(data))
            }
            None => Ok(value),
        })
    });
    Ok(Operator { link, ..operator })
}

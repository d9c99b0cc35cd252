//! Arithmetic, comparisons and logic on two values, with broadcasting.

use super::cast::cast;
use super::prelude::*;
use crate::DType;
use crate::onnx::element::Numbers::{Floats, Integers};
use crate::onnx::host::{as_on_device, broadcast_offsets, stay_on_host};
use crate::onnx::inputs::same_type;
use crate::onnx::value::device_integer;
use crate::ops::{Binary, Comparison, Function, broadcast_shape};

/// A function that is true or false.
macro_rules! test {
    ($how:ident, $sign:tt) => {
        BinaryFunction {
            device: Binary::Compare(Comparison::$how),
            floats: Some(|a, b| (a $sign b).into()),
            integers: Some(|a, b| Some((a $sign b).into())),
        }
    };
}

pub(super) const OPERATORS: &[Entry] = &[
    ("Add", 2..=2, |_| ADD.operator()),
    ("Sub", 2..=2, |_| SUB.operator()),
    ("Mul", 2..=2, |_| MUL.operator()),
    ("Div", 2..=2, |_| DIV.operator()),
    ("Max", 1..=ANY, |_| MAX.operator()),
    ("Min", 1..=ANY, |_| MIN.operator()),
    ("Sum", 1..=ANY, |_| ADD.operator()),
    ("Mean", 1..=ANY, mean),
    ("Mod", 2..=2, modulo),
    ("Pow", 2..=2, power),
    ("PRelu", 2..=2, |_| BinaryFunction::on_device(Binary::LeakyRelu).operator()),
    ("Equal", 2..=2, |_| EQUAL.operator()),
    ("Less", 2..=2, |_| test!(Less, <).operator()),
    ("LessOrEqual", 2..=2, |_| test!(LessOrEqual, <=).operator()),
    ("Greater", 2..=2, |_| test!(Greater, >).operator()),
    ("GreaterOrEqual", 2..=2, |_| test!(GreaterOrEqual, >=).operator()),
    ("And", 2..=2, |_| BinaryFunction::on_integers(Binary::And, |a, b| Some(a & b)).operator()),
    ("Or", 2..=2, |_| OR.operator()),
    ("Xor", 2..=2, |_| BinaryFunction::on_integers(Binary::Xor, |a, b| Some(a ^ b)).operator()),
];

/// A function of two numbers: on the device, and on the host where shapes may need it.
#[derive(Clone, Copy)]
pub(in crate::onnx) struct BinaryFunction {
    device: Binary,
    pub(super) floats: Option<fn(f32, f32) -> f32>,
    /// Gives `None` for a result that overflows or does not exist.
    pub(super) integers: Option<fn(i64, i64) -> Option<i64>>,
}

pub(in crate::onnx) const ADD: BinaryFunction =
    BinaryFunction::new(Binary::Add, |a, b| a + b, i64::checked_add);
pub(in crate::onnx) const MUL: BinaryFunction =
    BinaryFunction::new(Binary::Mul, |a, b| a * b, i64::checked_mul);
pub(super) const SUB: BinaryFunction =
    BinaryFunction::new(Binary::Sub, |a, b| a - b, i64::checked_sub);
pub(super) const DIV: BinaryFunction =
    BinaryFunction::new(Binary::Div, |a, b| a / b, i64::checked_div);
pub(super) const MAX: BinaryFunction = BinaryFunction::new(
    Binary::Maximum,
    |a, b| if a > b || a.is_nan() { a } else { b },
    |a, b| Some(a.max(b)),
);
pub(super) const MIN: BinaryFunction = BinaryFunction::new(
    Binary::Minimum,
    |a, b| if a < b || a.is_nan() { a } else { b },
    |a, b| Some(a.min(b)),
);
pub(super) const OR: BinaryFunction = BinaryFunction::on_integers(Binary::Or, |a, b| Some(a | b));
pub(super) const EQUAL: BinaryFunction = test!(Equal, ==);
pub(super) const NOT_EQUAL: BinaryFunction = test!(NotEqual, !=);

impl BinaryFunction {
    const fn new(
        device: Binary,
        floats: fn(f32, f32) -> f32,
        integers: fn(i64, i64) -> Option<i64>,
    ) -> Self {
        Self { device, floats: Some(floats), integers: Some(integers) }
    }

    const fn on_integers(device: Binary, integers: fn(i64, i64) -> Option<i64>) -> Self {
        Self { device, floats: None, integers: Some(integers) }
    }

    fn on_device(device: Binary) -> Self {
        Self { device, floats: None, integers: None }
    }

    fn operator(self) -> Result<Operator> {
        Ok(Operator::single(move |inputs| self.over_all(inputs))
            .with_link(Link::Binary(self.device)))
    }

    fn over_all(self, inputs: &Inputs<'_>) -> Result<Value> {
        let (first, all) = (inputs.value(0)?.clone(), inputs.all()?);
        all[1..].iter().try_fold(first, |result, next| self.apply(inputs.call, &result, next))
    }

    pub fn apply(self, call: Call<'_>, a: &Value, b: &Value) -> Result<Value> {
        let element = same_type(call, &[a, b])?;
        let shape = broadcast_shape(call, &[("input A", a.shape()), ("input B", b.shape())])?;
        let is_test = matches!(self.device, Binary::Compare(_));
        let result = if is_test { ElementType::Bool } else { element };

        if stay_on_host(&[a, b], &shape) {
            let [left, right] = [a, b].map(|value| broadcast_offsets(value.shape(), &shape));
            let pairs = left.into_iter().zip(right);
            match (a.host(), b.host(), self.floats, self.integers) {
                (Some(Floats(a)), Some(Floats(b)), Some(function), _) => {
                    let results =
                        pairs.map(|(i, j)| as_on_device([a[i], b[j]], function(a[i], b[j])));
                    match (results.collect::<Option<Vec<_>>>(), is_test) {
                        (Some(all), true) => {
                            return Ok(Value::of_integers(
                                result,
                                &shape,
                                all.iter().map(|&x| x as i64).collect(),
                            ));
                        }
                        (Some(all), false) => return Ok(Value::of_floats(result, &shape, all)),
                        (None, _) => {}
                    }
                }
                (Some(Integers(a)), Some(Integers(b)), _, Some(function)) => {
                    return Value::checked(
                        call,
                        result,
                        &shape,
                        pairs.map(|(i, j)| function(a[i], b[j])),
                    );
                }
                _ => {}
            }
        }

        // A lone number travels with the launch, which saves an upload and a broadcast.
        let (op, function) = (call.op, self.device);
        let tensor = match [a, b].map(|value| value.host().filter(|_| value.len() == 1)) {
            [_, Some(Floats(b))] => function.apply(op, &a.tensor(call)?, b[0]),
            [_, Some(Integers(b))] => {
                function.apply(op, &a.tensor(call)?, device_integer(call, b[0])?)
            }
            [Some(Floats(a)), _] => function.apply(op, a[0], &b.tensor(call)?),
            [Some(Integers(a)), _] => {
                function.apply(op, device_integer(call, a[0])?, &b.tensor(call)?)
            }
            [None, None] => function.apply(op, &a.tensor(call)?, &b.tensor(call)?),
        };
        let tensor = tensor?.reshape(&shape)?;
        match function {
            Binary::Compare(_) | Binary::And | Binary::Or | Binary::Xor => {
                Ok(Value::on_device(result, tensor))
            }
            _ => Value::range_checked(call, result, tensor),
        }
    }

    /// With a number on the right, which takes the type of `a`.
    pub fn with_number(self, call: Call<'_>, a: &Value, number: f32) -> Result<Value> {
        let number = match a.element_type() {
            element if element.is_float() => Value::of_floats(element, &[], vec![number]),
            element => Value::of_integers(element, &[], vec![number as i64]),
        };
        self.apply(call, a, &number)
    }
}

fn mean(_: &mut Node) -> Result<Operator> {
    Ok(Operator::single(|inputs| {
        DIV.with_number(inputs.call, &ADD.over_all(inputs)?, inputs.own.len() as f32)
    }))
}

fn truncated(a: i64, b: i64) -> Option<i64> {
    (b != 0).then(|| a.wrapping_rem(b))
}

fn modulo(node: &mut Node) -> Result<Operator> {
    let floored = |a: i64, b: i64| {
        let rest = truncated(a, b)?;
        Some(if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
    };
    match node.flag("fmod", false)? {
        true => BinaryFunction::on_integers(Binary::Fmod, truncated).operator(),
        false => BinaryFunction::on_integers(Binary::Mod, floored).operator(),
    }
}

fn whole_power(base: i64, exponent: i64) -> Option<i64> {
    match base {
        -1 | 1 => Some(base.pow((exponent & 1) as u32)),
        _ if exponent < 0 => (base != 0).then_some(0),
        _ => base.checked_pow(exponent.try_into().ok()?),
    }
}

/// Rounded toward zero. It can be whole only if the exponent is, once the base's whole square
/// roots are taken.
fn real_power(mut base: i64, mut exponent: f64) -> Option<i64> {
    while base > 1 && exponent.fract() != 0.0 && base.isqrt().pow(2) == base {
        (base, exponent) = (base.isqrt(), 2.0 * exponent);
    }
    if exponent.fract() == 0.0 && exponent.abs() < 64.0 {
        return whole_power(base, exponent as i64);
    }
    let power = (base as f64).powf(exponent);
    (power.abs() < i64::MAX as f64).then_some(power as i64)
}

/// A base of integers and an exponent of floats, which do not meet in the 24 bits of `f32`.
fn power_of_integers(call: Call<'_>, base: &Value, exponent: &Value) -> Result<Value> {
    let shape = broadcast_shape(call, &[("input X", base.shape()), ("input Y", exponent.shape())])?;
    if stay_on_host(&[base, exponent], &shape)
        && let (Some(Integers(a)), Some(Floats(b))) = (base.host(), exponent.host())
    {
        let [left, right] = [base, exponent].map(|value| broadcast_offsets(value.shape(), &shape));
        let powers = left.into_iter().zip(right).map(|(i, j)| real_power(a[i], b[j].into()));
        return Value::checked(call, base.element_type(), &shape, powers);
    }
    let (bases, exponents) = (base.tensor(call)?, exponent.tensor(call)?);
    let rough = ops::pow(&ops::cast(&bases, DType::F32)?, &exponents)?;
    let powers = Function::RealPow.of(call, [&bases, &exponents, &rough].map(Into::into))?;
    Value::range_checked(call, base.element_type(), powers)
}

/// The exponent may be of another type than the base.
fn power(_: &mut Node) -> Result<Operator> {
    // Only a result that f32 holds is sure to be the device's too.
    const EXACT: fn(f32, f32) -> f32 = |a, b| match f64::from(a).powf(b.into()) {
        power if f64::from(power as f32) == power => power as f32,
        _ => f32::NAN,
    };
    const POW: BinaryFunction = BinaryFunction::new(Binary::Pow, EXACT, whole_power);
    Ok(Operator::single(|inputs| {
        let (call, base, exponent) = (inputs.call, inputs.value(0)?, inputs.value(1)?);
        let element = base.element_type();
        if element == exponent.element_type() {
            return POW.apply(call, base, exponent);
        }
        let common = match (element.is_float(), exponent.element_type().is_float()) {
            (true, _) => ElementType::F32,
            (false, true) => return power_of_integers(call, base, exponent),
            (false, false) => ElementType::I64,
        };
        let result = POW.apply(call, &cast(call, base, common)?, &cast(call, exponent, common)?)?;
        cast(call, &result, element)
    })
    .with_link(Link::Binary(Binary::Pow)))
}

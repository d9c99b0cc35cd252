//! Changing the type of elements.

use super::arithmetic::NOT_EQUAL;
use super::prelude::*;
use crate::DType;
use crate::onnx::element::Numbers::{Floats, Integers};
use crate::onnx::f16;
use crate::onnx::host::stay_on_host;
use crate::ops::Unary;

pub(super) const OPERATORS: &[Entry] = &[("Cast", 1..=1, cast_to), ("CastLike", 2..=2, cast_like)];

fn cast_to(node: &mut Node) -> Result<Operator> {
    let to = ElementType::from_code(node.int("to")?.ok_or_else(|| node.missing("to"))?)?;
    read_float8_options(node)?;
    let operator = Operator::single(move |inputs| cast(inputs.call, inputs.value(0)?, to));
    Ok(operator.with_role(Role::Cast(to)))
}

fn cast_like(node: &mut Node) -> Result<Operator> {
    read_float8_options(node)?;
    Ok(Operator::single(|inputs| {
        cast(inputs.call, inputs.value(0)?, inputs.value(1)?.element_type())
    }))
}

/// These bear only on floats of 8 bits, which are refused.
pub(super) fn read_float8_options(node: &mut Node) -> Result<()> {
    node.int("saturate")?;
    node.text("round_mode").map(drop)
}

/// Floats are truncated to integers. A value that does not fit is an error.
pub(super) fn cast(call: Call<'_>, value: &Value, to: ElementType) -> Result<Value> {
    let (from, shape) = (value.element_type(), value.shape());
    let widens = match (from.is_float(), to.is_float()) {
        (true, true) => from == to || to != ElementType::F16,
        (false, false) => {
            to.range().contains(from.range().start()) && to.range().contains(from.range().end())
        }
        _ => false,
    };
    if widens {
        return Ok(value.retyped(to));
    }
    if to == ElementType::Bool {
        return NOT_EQUAL.with_number(call, value, 0.0);
    }
    let rounded = |x: f32| if to == ElementType::F16 { f16::from_f32(x).to_f32() } else { x };
    let whole = |&x: &f32| (i64::MIN as f32..i64::MAX as f32).contains(&x).then_some(x as i64);
    match (value.host().filter(|_| stay_on_host(&[value], shape)), to.is_float()) {
        (Some(Floats(all)), true) => {
            Ok(Value::of_floats(to, shape, all.iter().map(|&x| rounded(x)).collect()))
        }
        (Some(Integers(all)), true) => {
            Ok(Value::of_floats(to, shape, all.iter().map(|&x| rounded(x as f32)).collect()))
        }
        (Some(Floats(all)), false) => Value::checked(call, to, shape, all.iter().map(whole)),
        (Some(Integers(all)), false) => {
            Value::checked(call, to, shape, all.iter().copied().map(Some))
        }
        (None, to_float) => {
            let mut tensor = value.tensor(call)?;
            if from.is_float() != to_float {
                let dtype = if to_float { DType::F32 } else { DType::I32 };
                tensor = Unary::Cast(dtype).apply(call.op, &tensor)?;
            }
            if to == ElementType::F16 {
                tensor = Unary::RoundToF16.apply(call.op, &tensor)?;
            }
            Value::range_checked(call, to, tensor)
        }
    }
}

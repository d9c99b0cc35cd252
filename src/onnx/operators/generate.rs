//! Operators that make a value from nothing but numbers.

use super::prelude::*;
use crate::DType;
use crate::onnx::element::Numbers::{Floats, Integers};
use crate::onnx::host::{self, MOST_WIDE, is_small, stay_on_host};
use crate::onnx::value::device_integer;

pub(super) const OPERATORS: &[Entry] = &[
    ("Constant", 0..=0, constant),
    ("ConstantOfShape", 1..=1, constant_of_shape),
    ("Range", 3..=3, range),
];

/// The host counts through a range.
const MAX_RANGE_LEN: usize = 1 << 24;

fn constant(node: &mut Node) -> Result<Operator> {
    use ElementType::{F32, I64};
    let forms = [
        node.tensor("value")?,
        node.float("value_float")?.map(|value| Value::of_floats(F32, &[], vec![value])),
        node.floats("value_floats")?.map(|all| Value::of_floats(F32, &[all.len()], all)),
        node.int("value_int")?.map(|value| Value::of_integers(I64, &[], vec![value])),
        node.ints("value_ints")?.map(|all| Value::of_integers(I64, &[all.len()], all)),
    ];
    match <[Value; 1]>::try_from(forms.into_iter().flatten().collect::<Vec<_>>()) {
        Ok([value]) => Ok(Operator::single(move |_| Ok(value.clone()))),
        Err(_) => Err(invalid("it must have exactly one value, which is dense and numeric")),
    }
}

fn constant_of_shape(node: &mut Node) -> Result<Operator> {
    let zero = || Value::of_floats(ElementType::F32, &[], vec![0.0]);
    let value = node.tensor("value")?.unwrap_or_else(zero);
    if value.len() != 1 {
        return Err(invalid(format!("its value has {} elements, not one", value.len())));
    }
    Ok(Operator::single(move |inputs| filled(inputs.call, &inputs.sizes(0)?, &value)))
}

/// The one element of `value`, everywhere in `shape`.
pub(super) fn filled(call: Call<'_>, shape: &[usize], value: &Value) -> Result<Value> {
    let len = call.element_count(shape)?;
    let stays = || stay_on_host(&[value], shape);
    if stays() || (value.is_wide() && host::with_wide_limit(stays)) {
        return value.pick(call, shape, std::iter::repeat_n(0, len));
    }
    Ok(value.like(match &*value.numbers(call.op)? {
        Floats(one) => call.filled(shape, one[0])?,
        Integers(one) => call.filled(shape, device_integer(call, one[0])?)?,
    }))
}

fn range(node: &mut Node) -> Result<Operator> {
    read_stash_type(node)?;
    Ok(Operator::single(|inputs| {
        let (call, element) = (inputs.call, inputs.same_type(&inputs.all()?)?);
        let count = |[start, limit, delta]: [f64; 3], steps: f64| match steps {
            _ if delta == 0.0 || steps.is_nan() => Err(call.bad_argument(format!(
                "there is no range from {start} to {limit} in steps of {delta}"
            ))),
            _ if steps > MAX_RANGE_LEN as f64 => Err(call.too_large(format!(
                "a range of {steps} elements is past the limit of {MAX_RANGE_LEN}"
            ))),
            _ => Ok(steps as usize),
        };
        if element.is_float() {
            let all @ [start, limit, delta] = [inputs.real(0)?, inputs.real(1)?, inputs.real(2)?];
            // The difference is rounded to f32 first, as onnxruntime's is.
            let len = count(all, (f64::from((limit - start) as f32) / delta).ceil())?;
            let value = |index| (start + index as f64 * delta) as f32;
            return Ok(match is_small(&[len]) {
                true => Value::of_floats(element, &[len], (0..len).map(value).collect()),
                false => Value::on_device(
                    element,
                    ops::tabulate(call, len, DType::F32, |at| value(at).to_bits())?,
                ),
            });
        }
        let all = [inputs.integer(0)?, inputs.integer(1)?, inputs.integer(2)?];
        let [start, limit, delta] = all.map(i128::from);
        let steps = (limit - start + delta - delta.signum()).checked_div(delta).unwrap_or(0);
        let len = count(all.map(|value| value as f64), steps as f64)?;
        integer_range(call, element, all[0], all[2], len)
    }))
}

/// `len` integers, `delta` apart, all of which fit `element`.
pub(super) fn integer_range(
    call: Call<'_>,
    element: ElementType,
    start: i64,
    delta: i64,
    len: usize,
) -> Result<Value> {
    let value = |index: usize| start.wrapping_add(delta.wrapping_mul(index as i64));
    let is_wide = [0, len.saturating_sub(1)].iter().any(|&end| i32::try_from(value(end)).is_err());
    match (is_wide, len) {
        (true, len) if len > MOST_WIDE => Err(call.too_large(format!(
            "a range of {len} integers past 32 bits is past the limit of {MOST_WIDE}"
        ))),
        (false, len) if !is_small(&[len]) => Ok(Value::on_device(
            element,
            ops::tabulate(call, len, DType::I32, |at| value(at) as u32)?,
        )),
        _ => Ok(Value::of_integers(element, &[len], (0..len).map(value).collect())),
    }
}

/// The type in which to compute, which can only be f32.
pub(super) fn read_stash_type(node: &mut Node) -> Result<()> {
    match node.int("stash_type")? {
        None | Some(1 | 11) => Ok(()),
        Some(other) => {
            Err(invalid(format!("stash_type is {other}, but must be that of float or double")))
        }
    }
}

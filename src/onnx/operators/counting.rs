//! Running sums, and one-hot encodings.

use super::arithmetic::{EQUAL, OR};
use super::cast::cast;
use super::generate::integer_range;
use super::normalize::read_softmax_axis;
use super::prelude::*;
use super::select::chosen;
use super::shape::as_matrix;
use crate::onnx::element::Numbers::Integers;
use crate::onnx::host::stay_on_host;
use crate::onnx::view::Move;
use crate::ops::PadMode;
use crate::ops::index::pad::pad_or_cut;
use crate::ops::reduce::Extreme;

pub(super) const OPERATORS: &[Entry] =
    &[("CumSum", 2..=2, running_sums), ("OneHot", 3..=3, one_hot), ("Hardmax", 1..=1, hardmax)];

fn running_sums(node: &mut Node) -> Result<Operator> {
    let (is_exclusive, is_reversed) =
        (node.flag("exclusive", false)?, node.flag("reverse", false)?);
    let operator = Operator::single(move |inputs| {
        let (call, data) = (inputs.call, inputs.value(0)?);
        let (axis, shape) = (inputs.axis(inputs.integer(1)?, data.rank())?, data.shape());
        if stay_on_host(&[data], shape)
            && let Some(Integers(all)) = data.host()
        {
            let (len, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
            let mut sums: Vec<Option<i64>> = vec![Some(0); all.len()];
            for turn in 0..all.len() {
                let at = if is_reversed { all.len() - 1 - turn } else { turn };
                let before = (turn / inner % len > 0)
                    .then(|| if is_reversed { at + inner } else { at - inner });
                let term =
                    if is_exclusive { before.map_or(0, |before| all[before]) } else { all[at] };
                sums[at] = before
                    .map_or(Some(0), |before| sums[before])
                    .and_then(|sum| sum.checked_add(term));
            }
            return Value::checked(call, data.element_type(), shape, sums.into_iter());
        }
        let turned =
            |tensor: Tensor| if is_reversed { ops::flip(&tensor, [axis]) } else { Ok(tensor) };
        let mut terms = turned(data.tensor(call)?)?;
        if is_exclusive && !terms.is_empty() {
            let amounts = (0..shape.len()).map(|own| if own == axis { [1, -1] } else { [0, 0] });
            terms = pad_or_cut(call, &terms, amounts.collect(), PadMode::Constant(0.0))?;
        }
        Value::range_checked(call, data.element_type(), turned(ops::cumsum(&terms, axis)?)?)
    });
    Ok(operator.with_shape(ShapeRule::keeping()))
}

/// Whether `positions`, with a new `axis` of `len`, are `first` plus their place along it.
fn is_at(call: Call<'_>, positions: &Value, axis: usize, first: i64, len: usize) -> Result<Value> {
    let (before, after) = positions.shape().split_at(axis);
    if positions.is_empty() {
        let shape = [before, &[len], after].concat();
        return Value::joined(call, ElementType::Bool, &[])?.reshaped(call, &shape);
    }
    let places = integer_range(call, ElementType::I64, first, 1, len)?;
    let places = places.reshaped(call, &[&[len][..], &vec![1; after.len()]].concat())?;
    EQUAL.apply(call, &positions.reshaped(call, &[before, &[1], after].concat())?, &places)
}

fn one_hot(node: &mut Node) -> Result<Operator> {
    let (axis, counts_from_the_end) = (node.int("axis")?.unwrap_or(-1), node.opset >= 11);
    Ok(Operator::single(move |inputs| {
        let (call, depth, values) = (inputs.call, inputs.real(1)?, inputs.value(2)?);
        if depth.is_nan() || depth < 1.0 || values.shape() != [2] {
            return Err(call.bad_argument(format!(
                "depth is {depth} and values are {:?}, but must be at least 1 and [2]",
                values.shape()
            )));
        }
        let indices = cast(call, inputs.value(0)?, ElementType::I64)?;
        let (axis, depth) =
            (inputs.axis(axis, indices.rank() + 1)?, call.element_count(&[depth as usize])?);
        let mut is_hot = is_at(call, &indices, axis, 0, depth)?;
        if counts_from_the_end {
            is_hot =
                OR.apply(call, &is_hot, &is_at(call, &indices, axis, -(depth as i64), depth)?)?;
        }
        let [off, on] = [0, 1].map(|index| Move::Pick { axis: 0, index }.apply(call, values));
        chosen(inputs, &is_hot, &on?, &off?)
    }))
}

fn hardmax(node: &mut Node) -> Result<Operator> {
    let (axis, flattens) = read_softmax_axis(node)?;
    let operator = Operator::single(move |inputs| {
        let (call, data, mut lines) = (inputs.call, inputs.value(0)?, inputs.floats(0)?);
        let mut axis = inputs.axis(axis, data.rank())?;
        if data.is_empty() {
            return Ok(data.clone());
        }
        if flattens {
            (lines, axis) = (lines.reshape(as_matrix(data.shape(), axis))?, 1);
        }
        let best = Value::on_device(
            ElementType::I64,
            Extreme::Max.position(call.op, &lines, axis, false)?,
        );
        let is_best = is_at(call, &best, axis, 0, lines.shape()[axis])?;
        cast(call, &is_best, data.element_type())?.reshaped(call, data.shape())
    });
    Ok(operator.with_shape(ShapeRule::keeping()))
}

//! Operators that choose among elements.

use super::gather::signed;
use super::layout::narrowed;
use super::prelude::*;
use crate::Error;
use crate::onnx::host::{broadcast_offsets, stay_on_host};
use crate::onnx::view::Move;
use crate::ops::broadcast_shape;
use crate::ops::index::Selection;

pub(super) const OPERATORS: &[Entry] =
    &[("Gather", 2..=2, gather), ("Where", 3..=3, choose), ("Trilu", 1..=2, triangle)];

fn gather(node: &mut Node) -> Result<Operator> {
    let axis = node.int("axis")?.unwrap_or(0);
    if node.constant(1).is_some_and(|index| index.rank() == 0) {
        return Ok(Operator::view(1, move |inputs, shape| {
            let axis = inputs.axis(axis, shape.len())?;
            Ok(vec![Move::Pick { axis, index: position(inputs, shape, axis, inputs.integer(1)?)? }])
        }));
    }
    Ok(Operator::single(move |inputs| {
        let (call, data, indices) = (inputs.call, inputs.value(0)?, inputs.value(1)?);
        let axis = inputs.axis(axis, data.rank())?;
        let (before, size, after) =
            (&data.shape()[..axis], data.shape()[axis], &data.shape()[axis + 1..]);
        let shape = [before, indices.shape(), after].concat();
        call.element_count(&shape)?;

        let on_host = stay_on_host(&[data, indices], &shape);
        if !(on_host || (indices.len() == 1 && indices.host().is_some())) {
            let input = inputs.tensor(0)?;
            let selection =
                Selection::of_positions(call, &input, axis, signed(&inputs.tensor(1)?))?;
            return Ok(data.like(selection.gather(call, &input)?));
        }
        let position = |index| position(inputs, data.shape(), axis, index);
        let positions =
            inputs.integers_of(indices)?.into_iter().map(position).collect::<Result<Vec<_>>>()?;
        if let [only] = positions[..] {
            return narrowed(call, data, axis, only..only + 1)?.reshaped(call, &shape);
        }
        let (outer, inner) = (before.iter().product(), after.iter().product::<usize>());
        let rows = (0..outer).flat_map(|block| positions.iter().map(move |at| block * size + at));
        data.pick(call, &shape, rows.flat_map(|row| row * inner..(row + 1) * inner))
    }))
}

fn position(inputs: &Inputs<'_>, shape: &[usize], axis: usize, index: i64) -> Result<usize> {
    inputs.axis(index, shape[axis]).map_err(|_| Error::InvalidData {
        op: inputs.call.op,
        message: format!("index {index} is outside axis {axis} of {shape:?}"),
    })
}

fn choose(_: &mut Node) -> Result<Operator> {
    Ok(Operator::single(|inputs| {
        chosen(inputs, inputs.value(0)?, inputs.value(1)?, inputs.value(2)?)
    }))
}

/// `a` where `condition` holds, and else `b`.
pub(super) fn chosen(
    inputs: &Inputs<'_>,
    condition: &Value,
    a: &Value,
    b: &Value,
) -> Result<Value> {
    let (call, element) = (inputs.call, inputs.same_type(&[a, b])?);
    let shapes = [("condition", condition.shape()), ("X", a.shape()), ("Y", b.shape())];
    let shape = broadcast_shape(call, &shapes)?;
    if !stay_on_host(&[condition, a, b], &shape) {
        let chosen = ops::select(&condition.tensor(call)?, &a.tensor(call)?, &b.tensor(call)?)?;
        return Ok(Value::on_device(element, chosen));
    }
    let truths = inputs.integers_of(condition)?;
    let [tests, firsts, seconds] = shapes.map(|(_, own)| broadcast_offsets(own, &shape));
    let position = |at: usize| match truths[tests[at]] {
        0 => a.len() + seconds[at],
        _ => firsts[at],
    };
    Value::joined(call, element, &[a, b])?.pick(call, &shape, (0..tests.len()).map(position))
}

fn triangle(node: &mut Node) -> Result<Operator> {
    let triangle = if node.flag("upper", true)? { ops::triu } else { ops::tril };
    Ok(Operator::single(move |inputs| {
        let diagonal = inputs.if_given(1, Inputs::integer)?.unwrap_or(0);
        let diagonal = diagonal.clamp(i32::MIN.into(), i32::MAX.into()) as isize;
        Ok(inputs.value(0)?.like(triangle(&inputs.tensor(0)?, diagonal)?))
    }))
}

//! Operators that find elements, and read them by tensors of indices.

use super::prelude::*;
use crate::ops::SortOrder;
use crate::ops::index::nonzero::nonzero_by_axis;
use crate::ops::index::top_k::first_k;
use crate::ops::index::{Indices, Selection};

pub(super) const OPERATORS: &[Entry] = &[
    ("GatherElements", 2..=2, gather_elements),
    ("GatherND", 2..=2, gather_nd),
    ("NonZero", 1..=1, nonzero),
    ("TopK", 2..=2, top_k),
];

/// In ONNX, a negative index counts from the end.
pub(super) fn signed(tensor: &Tensor) -> Indices<'_> {
    Indices { tensor, from_the_end: true }
}

fn gather_elements(node: &mut Node) -> Result<Operator> {
    let axis = node.int("axis")?.unwrap_or(0);
    Ok(Operator::single(move |inputs| {
        let (call, data) = (inputs.call, inputs.tensor(0)?);
        let axis = inputs.axis(axis, data.shape().len())?;
        let selection = Selection::of_elements(call, &data, axis, signed(&inputs.tensor(1)?))?;
        Ok(inputs.value(0)?.like(selection.gather(call, &data)?))
    }))
}

fn gather_nd(node: &mut Node) -> Result<Operator> {
    let batch_dims = node.int("batch_dims")?.unwrap_or(0);
    let batch_dims = usize::try_from(batch_dims)
        .map_err(|_| invalid(format!("batch_dims is {batch_dims}, but cannot be negative")))?;
    Ok(Operator::single(move |inputs| {
        let (call, data) = (inputs.call, inputs.tensor(0)?);
        let selection = Selection::of_tuples(call, &data, signed(&inputs.tensor(1)?), batch_dims)?;
        Ok(inputs.value(0)?.like(selection.gather(call, &data)?))
    }))
}

fn nonzero(_: &mut Node) -> Result<Operator> {
    Ok(Operator::single(|inputs| {
        Ok(Value::on_device(ElementType::I64, nonzero_by_axis(inputs.call, &inputs.tensor(0)?)?))
    }))
}

fn top_k(node: &mut Node) -> Result<Operator> {
    let axis = node.int("axis")?.unwrap_or(-1);
    let order =
        if node.flag("largest", true)? { SortOrder::Descending } else { SortOrder::Ascending };
    // A sorted result is also right where none is asked for.
    node.flag("sorted", true)?;
    Ok(Operator::multiple(2, move |inputs| {
        let data = inputs.value(0)?;
        let axis = inputs.axis(axis, data.rank())?;
        inputs.expect_one(1)?;
        let k = inputs.sizes(1)?[0];
        let (values, indices) = first_k(inputs.call, &inputs.tensor(0)?, axis, k, order)?;
        Ok(vec![data.like(values), Value::on_device(ElementType::I64, indices)])
    }))
}

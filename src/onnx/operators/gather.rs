//! Operators that find elements, and read them by tensors of indices.

use super::prelude::*;
use crate::ops::index::{self, Order};

pub(super) const OPERATORS: &[Entry] = &[
    ("GatherElements", 2..=2, gather_elements),
    ("GatherND", 2..=2, gather_nd),
    ("NonZero", 1..=1, nonzero),
    ("TopK", 2..=2, top_k),
];

fn gather_elements(node: &mut Node) -> Result<Operator> {
    let axis = node.int("axis")?.unwrap_or(0);
    Ok(Operator::single(move |inputs| {
        let data = inputs.value(0)?;
        let axis = inputs.axis(axis, data.rank())?;
        Ok(data.like(index::gather_elements(&inputs.tensor(0)?, axis, &inputs.tensor(1)?)?))
    }))
}

fn gather_nd(node: &mut Node) -> Result<Operator> {
    let batch_dims = node.int("batch_dims")?.unwrap_or(0);
    let batch_dims = usize::try_from(batch_dims)
        .map_err(|_| node.invalid(format!("batch_dims is {batch_dims}, but cannot be negative")))?;
    Ok(Operator::single(move |inputs| {
        let gathered = index::gather_nd(&inputs.tensor(0)?, &inputs.tensor(1)?, batch_dims)?;
        Ok(inputs.value(0)?.like(gathered))
    }))
}

fn nonzero(_: &mut Node) -> Result<Operator> {
    Ok(Operator::single(|inputs| {
        Ok(Value::on_device(ElementType::I64, index::nonzero(&inputs.tensor(0)?)?))
    }))
}

fn top_k(node: &mut Node) -> Result<Operator> {
    let axis = node.int("axis")?.unwrap_or(-1);
    let order = if node.flag("largest", true)? { Order::Falling } else { Order::Rising };
    // Where it need not be sorted, any order is right.
    node.flag("sorted", true)?;
    Ok(Operator::multiple(2, move |inputs| {
        let data = inputs.value(0)?;
        let axis = inputs.axis(axis, data.rank())?;
        inputs.expect_one(1)?;
        let mut swap: Vec<_> = (0..data.rank()).collect();
        swap.swap(axis, data.rank() - 1);
        let rows = ops::permute(&inputs.tensor(0)?, &swap)?;
        let (values, indices) = index::first_k(&rows, inputs.sizes(1)?[0], order)?;
        let indices = Value::on_device(ElementType::I64, ops::permute(&indices, &swap)?);
        Ok(vec![data.like(ops::permute(&values, &swap)?), indices])
    }))
}

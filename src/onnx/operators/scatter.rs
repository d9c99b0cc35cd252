//! Operators that write elements by tensors of indices.

use super::gather::signed;
use super::prelude::*;
use crate::onnx::wide::Wide;
use crate::ops::ScatterMode;
use crate::ops::index::Selection;

pub(super) const OPERATORS: &[Entry] = &[
    ("Scatter", 3..=3, scatter_elements),
    ("ScatterElements", 3..=3, scatter_elements),
    ("ScatterND", 3..=3, scatter_nd),
];

const REDUCTIONS: &[(&str, ScatterMode)] = &[
    ("none", ScatterMode::Replace),
    ("add", ScatterMode::Add),
    ("mul", ScatterMode::Multiply),
    ("min", ScatterMode::Min),
    ("max", ScatterMode::Max),
    ("mean", ScatterMode::Mean),
];

/// `select` finds the elements of the data that the indices name.
fn scatter(
    node: &mut Node,
    select: impl Fn(&Inputs<'_>, &Tensor, &Tensor) -> Result<Selection> + Send + Sync + 'static,
) -> Result<Operator> {
    let mode = node.choice("reduction", REDUCTIONS)?;
    let operator = Operator::single(move |inputs| {
        let (call, data, updates) = (inputs.call, inputs.tensor(0)?, inputs.tensor(2)?);
        let element = inputs.same_type(&[inputs.value(0)?, inputs.value(2)?])?;
        let on_device = match (mode, element) {
            (ScatterMode::Add, ElementType::Bool) => ScatterMode::Max,
            (ScatterMode::Mean, ElementType::Bool) => {
                return Err(inputs.bad_type("there is no mean of bool values".into()));
            }
            _ => mode,
        };
        let selection = select(inputs, &data, &inputs.tensor(1)?)?;
        let result = selection.scatter(call, &data, &updates, on_device)?;
        match on_device {
            ScatterMode::Add | ScatterMode::Multiply => Value::range_checked(call, element, result),
            _ => Ok(Value::on_device(element, result)),
        }
    });
    let wide = match mode {
        ScatterMode::Replace | ScatterMode::Min | ScatterMode::Max => {
            Wide::Ranked { data: &[0, 2], gives_values: true }
        }
        _ => Wide::Never,
    };
    Ok(Operator { wide, ..operator })
}

fn scatter_elements(node: &mut Node) -> Result<Operator> {
    let axis = node.int("axis")?.unwrap_or(0);
    scatter(node, move |inputs, data, indices| {
        let axis = inputs.axis(axis, data.shape().len())?;
        Selection::of_elements(inputs.call, data, axis, signed(indices))
    })
}

fn scatter_nd(node: &mut Node) -> Result<Operator> {
    scatter(node, |inputs, data, indices| {
        Selection::of_tuples(inputs.call, data, signed(indices), 0)
    })
}

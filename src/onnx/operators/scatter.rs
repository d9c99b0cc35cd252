//! Operators that write elements by tensors of indices.

use super::prelude::*;
use crate::ops::Binary;
use crate::ops::index::{self, Combine};

pub(super) const OPERATORS: &[Entry] =
    &[("ScatterElements", 3..=3, scatter_elements), ("ScatterND", 3..=3, scatter_nd)];

#[derive(Clone, Copy)]
enum Reduction {
    By(Combine),
    /// Of the old element and its updates. For integers it is rounded down.
    Mean,
}

impl Reduction {
    fn read(node: &mut Node) -> Result<Self> {
        let choices = [
            ("none", Self::By(Combine::Replace)),
            ("add", Self::By(Combine::Add)),
            ("mul", Self::By(Combine::Multiply)),
            ("min", Self::By(Combine::Min)),
            ("max", Self::By(Combine::Max)),
            ("mean", Self::Mean),
        ];
        node.choice("reduction", &choices)
    }

    /// `scatter` applies updates, its second argument, to its first.
    fn apply(
        self,
        inputs: &Inputs<'_>,
        scatter: impl Fn(&Tensor, &Tensor, Combine) -> Result<Tensor>,
    ) -> Result<Value> {
        let (call, data, updates) = (inputs.call, inputs.tensor(0)?, inputs.tensor(2)?);
        let element = inputs.same_type(&[inputs.value(0)?, inputs.value(2)?])?;
        let result = match (self, element) {
            (Self::By(Combine::Add), ElementType::Bool) => scatter(&data, &updates, Combine::Max)?,
            (Self::By(combine), _) => scatter(&data, &updates, combine)?,
            (Self::Mean, ElementType::Bool) => {
                return Err(inputs.bad_type("there is no mean of bool values".into()));
            }
            (Self::Mean, _) => {
                let sums = scatter(&data, &updates, Combine::Add)?;
                let ones = |like: &Tensor| call.filled(like.shape(), 1);
                let counts = scatter(&ones(&data)?, &ones(&updates)?, Combine::Add)?;
                if element.is_float() {
                    ops::div(&sums, &ops::cast(&counts, sums.dtype())?)?
                } else {
                    let rest = Binary::Mod.apply(call.op, &sums, &counts)?;
                    ops::div(&ops::sub(&sums, &rest)?, &counts)?
                }
            }
        };
        match self {
            Self::By(Combine::Add | Combine::Multiply) => Value::fitted(call, element, result),
            _ => Ok(Value::on_device(element, result)),
        }
    }
}

fn scatter_elements(node: &mut Node) -> Result<Operator> {
    let (axis, reduction) = (node.int("axis")?.unwrap_or(0), Reduction::read(node)?);
    Ok(Operator::single(move |inputs| {
        let (axis, indices) = (inputs.axis(axis, inputs.value(0)?.rank())?, inputs.tensor(1)?);
        reduction.apply(inputs, |data, updates, combine| {
            index::scatter_elements(data, axis, &indices, updates, combine)
        })
    }))
}

fn scatter_nd(node: &mut Node) -> Result<Operator> {
    let reduction = Reduction::read(node)?;
    Ok(Operator::single(move |inputs| {
        let indices = inputs.tensor(1)?;
        reduction
            .apply(inputs, |data, updates, how| index::scatter_nd(data, &indices, updates, how))
    }))
}

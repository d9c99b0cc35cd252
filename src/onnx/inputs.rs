//! What an operator gets, each time that it runs.

use super::element::Numbers;
use super::graph::{Graph, Run};
use super::{ElementType, Value};
use crate::gpu::Call;
use crate::{Error, Result, Tensor};

pub(super) const MAX_LIST_LEN: usize = 1 << 16;

/// The methods that give numbers wait for the device, if the input is there.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'a> {
    pub call: Call<'a>,
    pub run: &'a Run<'a>,
    pub own: &'a [Option<&'a Value>],
    pub captured: &'a [Option<&'a Value>],
}

impl<'a> Inputs<'a> {
    pub fn optional(&self, index: usize) -> Option<&'a Value> {
        *self.own.get(index)?
    }

    pub fn value(&self, index: usize) -> Result<&'a Value> {
        (self.optional(index))
            .ok_or_else(|| self.call.bad_argument(format!("input {index} is missing")))
    }

    pub fn all(&self) -> Result<Vec<&'a Value>> {
        (0..self.own.len()).map(|index| self.value(index)).collect()
    }

    /// Reads an optional input with one of the methods below.
    pub fn if_given<T>(
        &self,
        index: usize,
        read: impl FnOnce(&Self, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        self.optional(index).map(|_| read(self, index)).transpose()
    }

    /// An input of any kind of float, all of which the device holds alike.
    pub fn floats(&self, index: usize) -> Result<Tensor> {
        match self.value(index)?.element_type() {
            element if element.is_float() => self.tensor(index),
            element => {
                Err(self.bad_type(format!("input {index} holds {element}, but must hold floats")))
            }
        }
    }

    pub fn tensor(&self, index: usize) -> Result<Tensor> {
        self.value(index)?.tensor(self.call)
    }

    /// An input that is read as a list of sizes or options, and not as data.
    fn list(&self, index: usize) -> Result<&'a Value> {
        match self.value(index)? {
            value if value.len() <= MAX_LIST_LEN => Ok(value),
            value => Err(self.call.too_large(format!(
                "input {index} has shape {:?}, which is past the limit of {MAX_LIST_LEN} numbers",
                value.shape()
            ))),
        }
    }

    pub fn integers(&self, index: usize) -> Result<Vec<i64>> {
        self.integers_of(self.list(index)?)
    }

    /// The elements of an input of any size.
    pub fn integers_of(&self, value: &Value) -> Result<Vec<i64>> {
        match value.numbers(self.call.op)?.into_owned() {
            Numbers::Integers(values) => Ok(values),
            Numbers::Floats(_) => Err(self.bad_type(format!(
                "an input of shape {:?} holds {}, but must hold integers",
                value.shape(),
                value.element_type()
            ))),
        }
    }

    pub fn sizes(&self, index: usize) -> Result<Vec<usize>> {
        let values = self.integers(index)?;
        let sizes = values.iter().map(|&value| value.try_into().ok()).collect::<Option<_>>();
        sizes.ok_or_else(|| {
            self.call.bad_argument(format!("input {index} is {values:?}, but cannot be negative"))
        })
    }

    pub fn reals(&self, index: usize) -> Result<Vec<f64>> {
        self.list(index)?.reals(self.call)
    }

    pub fn integer(&self, index: usize) -> Result<i64> {
        self.expect_one(index)?;
        Ok(self.integers(index)?[0])
    }

    pub fn real(&self, index: usize) -> Result<f64> {
        self.expect_one(index)?;
        Ok(self.reals(index)?[0])
    }

    pub fn expect_one(&self, index: usize) -> Result<()> {
        match self.value(index)? {
            value if value.len() == 1 => Ok(()),
            value => Err(self.call.bad_shape(format!(
                "input {index} has shape {:?}, but must have one element",
                value.shape()
            ))),
        }
    }

    /// An axis of `rank` dimensions, where a negative one counts from the end.
    pub fn axis(&self, axis: i64, rank: usize) -> Result<usize> {
        let from_start = if axis < 0 { axis + rank as i64 } else { axis };
        usize::try_from(from_start).ok().filter(|&axis| axis < rank).ok_or_else(|| {
            self.call.bad_argument(format!("there is no axis {axis} among {rank} dimensions"))
        })
    }

    pub fn axes(&self, axes: &[i64], rank: usize) -> Result<Vec<usize>> {
        let mut found = Vec::new();
        for &axis in axes {
            match self.axis(axis, rank)? {
                axis if found.contains(&axis) => {
                    return Err(self.call.bad_argument(format!("axis {axis} is named twice")));
                }
                axis => found.push(axis),
            }
        }
        Ok(found)
    }

    pub fn bad_type(&self, message: String) -> Error {
        Error::DType { op: self.call.op, message }
    }

    pub fn same_type(&self, values: &[&Value]) -> Result<ElementType> {
        same_type(self.call, values)
    }

    /// Runs one of the node's subgraphs.
    pub fn run_graph(&self, graph: &Graph, mut arguments: Vec<Value>) -> Result<Vec<Value>> {
        arguments.extend(self.captured.iter().flatten().map(|&value| value.clone()));
        graph.run(self.run, arguments)
    }
}

/// The one element type of `values`, of which there is at least one.
pub(super) fn same_type(call: Call<'_>, values: &[&Value]) -> Result<ElementType> {
    same_element_type(call, values.iter().map(|value| value.element_type()))
}

pub(super) fn same_element_type(
    call: Call<'_>,
    types: impl IntoIterator<Item = ElementType>,
) -> Result<ElementType> {
    let mut types = types.into_iter();
    let first = types.next().ok_or_else(|| call.internal("there are no inputs"))?;
    match types.find(|&other| other != first) {
        None => Ok(first),
        Some(other) => Err(Error::DType {
            op: call.op,
            message: format!("the inputs hold {first} and {other}, but must hold one type"),
        }),
    }
}

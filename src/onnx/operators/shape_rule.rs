//! The shapes of an operator's results, without its elements.

use std::sync::Arc;

use super::prelude::*;
use crate::ops::broadcast_shape;

type Function = dyn Fn(&Inputs<'_>, &[&[usize]]) -> Result<Vec<Vec<usize>>> + Send + Sync;

/// A `Shape` node gives what this says, so it must be what the operator does.
#[derive(Clone)]
pub(in crate::onnx) struct ShapeRule {
    /// How many of the first inputs matter only by their shapes. The rule may read the others.
    pub data: usize,
    function: Arc<Function>,
}

/// The operators that broadcast all their inputs together.
const BROADCASTING: &[&str] =
    &["Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum", "Mean", "PRelu", "Where"];

/// Beside the functions of one element, the operators whose result has their first input's shape.
const KEEPING: &[&str] = &[
    "BatchNormalization",
    "Cast",
    "GroupNormalization",
    "InstanceNormalization",
    "LayerNormalization",
    "RMSNormalization",
    "Softmax",
];

impl ShapeRule {
    pub fn new(
        data: usize,
        function: impl Fn(&Inputs<'_>, &[&[usize]]) -> Result<Vec<Vec<usize>>> + Send + Sync + 'static,
    ) -> Self {
        Self { data, function: Arc::new(function) }
    }

    /// The rule that `op` shares with others, for a node with one output.
    pub fn common(op: &str) -> Option<Self> {
        if BROADCASTING.contains(&op) {
            return Some(Self::new(ANY, |inputs, shapes| {
                let named: Vec<_> = shapes.iter().map(|&shape| ("an input", shape)).collect();
                Ok(vec![broadcast_shape(inputs.call, &named)?])
            }));
        }
        let is_unary = super::unary::OPERATORS.iter().any(|entry| entry.0 == op);
        (is_unary || KEEPING.contains(&op)).then(Self::keeping)
    }

    /// For one result that has the first input's shape.
    pub fn keeping() -> Self {
        Self::new(1, |_, shapes| Ok(vec![shapes[0].to_vec()]))
    }

    /// One shape for each output, from the `shapes` of the data.
    pub fn apply(&self, inputs: &Inputs<'_>, shapes: &[&[usize]]) -> Result<Vec<Vec<usize>>> {
        (self.function)(inputs, shapes)
    }
}

//! What the operators that only rearrange an array do to it.

use std::sync::Arc;

use super::Value;
use super::host::{broadcast_offsets, offsets, stay_on_host, strides};
use super::inputs::Inputs;
use crate::gpu::Call;
use crate::ops::index::{AxisSlice, strided_slice};
use crate::{Result, ops};

/// Gives the move that makes each output, from the shape of input 0, which it never reads.
pub(super) type View = Arc<dyn Fn(&Inputs<'_>, &[usize]) -> Result<Vec<Move>> + Send + Sync>;

/// Each has been checked against the shape that it applies to.
#[derive(Clone)]
pub(super) enum Move {
    Reshape(Vec<usize>),
    Permute(Vec<usize>),
    Slice(Vec<AxisSlice>),
    /// Repeats it to fill this shape.
    Expand(Vec<usize>),
    /// One position of an axis, without that axis.
    Pick {
        axis: usize,
        index: usize,
    },
}

impl Move {
    /// The positions `range` of `axis`, in an array of `shape`.
    pub fn narrow(shape: &[usize], axis: usize, range: std::ops::Range<usize>) -> Self {
        let mut parts = AxisSlice::all(shape);
        parts[axis] = if range.is_empty() { 0..0 } else { range }.into();
        Self::Slice(parts)
    }

    /// Swaps the last two of `rank` axes.
    pub fn transposing(rank: usize) -> Self {
        Self::Permute((0..rank - 2).chain([rank - 1, rank - 2]).collect())
    }

    /// Whether it is a slice that skips elements or runs backwards.
    pub fn has_steps(&self) -> bool {
        matches!(self, Self::Slice(parts) if parts.iter().any(|part| part.step != 1))
    }

    /// What becomes of the shape `old`.
    pub fn shape(&self, old: &[usize]) -> Vec<usize> {
        match self {
            Self::Reshape(shape) | Self::Expand(shape) => shape.clone(),
            Self::Permute(order) => order.iter().map(|&axis| old[axis]).collect(),
            Self::Slice(parts) => parts.iter().map(|part| part.len).collect(),
            Self::Pick { axis, .. } => [&old[..*axis], &old[axis + 1..]].concat(),
        }
    }

    pub fn apply(self, call: Call<'_>, data: &Value) -> Result<Value> {
        let (old, shape) = (data.shape(), self.shape(data.shape()));
        let on_host = stay_on_host(&[data], &shape);
        match self {
            Self::Reshape(_) => data.reshaped(call, &shape),
            Self::Pick { axis, index } => {
                Self::narrow(old, axis, index..index + 1).apply(call, data)?.reshaped(call, &shape)
            }
            Self::Permute(order) if on_host => {
                let strides = strides(old);
                let steps: Vec<_> = order.iter().map(|&axis| strides[axis]).collect();
                data.pick(call, &shape, offsets(&shape, 0, &steps))
            }
            Self::Slice(parts) if on_host => {
                let axes = parts.iter().zip(strides(old));
                let start = axes.clone().map(|(part, stride)| part.start * stride as usize).sum();
                let steps: Vec<_> = axes.map(|(part, stride)| part.step * stride).collect();
                data.pick(call, &shape, offsets(&shape, start, &steps))
            }
            Self::Expand(_) if on_host => data.pick(call, &shape, broadcast_offsets(old, &shape)),
            Self::Expand(_) => Ok(data.like(ops::broadcast_to(&data.tensor(call)?, shape)?)),
            Self::Permute(order) => Ok(data.like(ops::permute(&data.tensor(call)?, order)?)),
            Self::Slice(parts) => Ok(data.like(strided_slice(call, &data.tensor(call)?, parts)?)),
        }
    }
}

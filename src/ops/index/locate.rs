//! Checking a user's indices on the device, and turning them into numbers of rows.

use std::ops::Range;

use super::Indices;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::{DType, Error, Result, Tensor};

pub(super) fn locate_kernel() -> Kernel {
    Kernel::new("index/locate")
}

/// An axis of a row-major array.
#[derive(Clone, Copy)]
pub(crate) struct StridedAxis {
    pub size: usize,
    pub stride: usize,
}

/// How each item of a tensor of indices names a row of an input.
pub(super) struct Addressing<'a> {
    /// The input's shape, for errors.
    pub shape: &'a [usize],
    /// The axes that an item has one index for.
    pub axes: Range<usize>,
    /// The rows between two positions of each of those axes.
    pub strides: &'a [usize],
    /// The axes that the items themselves run through, slowest first.
    pub counted: &'a [StridedAxis],
}

fn table(entries: impl Iterator<Item = StridedAxis>) -> [[usize; 4]; 8] {
    let mut table = [[0; 4]; 8];
    table.iter_mut().zip(entries).for_each(|(row, axis)| *row = [axis.size, axis.stride, 0, 0]);
    table
}

impl Addressing<'_> {
    /// The fewest axes that count as `counted` does, fastest first. Each costs a division.
    fn merged(&self) -> Vec<StridedAxis> {
        let mut axes: Vec<StridedAxis> = Vec::new();
        for &axis in self.counted.iter().rev().filter(|axis| axis.size != 1) {
            match axes.last_mut() {
                Some(inner) if inner.size * inner.stride == axis.stride => inner.size *= axis.size,
                _ => axes.push(axis),
            }
        }
        axes.pop_if(|axis| axis.stride == 0);
        axes
    }

    /// The row of each of `items`. An index out of range is a fault of the result.
    pub fn locate(&self, call: Call<'_>, indices: Indices<'_>, items: usize) -> Result<Tensor> {
        let Indices { tensor: indices, from_the_end } = indices;
        call.expect("indices", indices, DType::I32)?;
        let (op, shape, axes) = (call.op, self.shape.to_vec(), self.axes.clone());
        if let Some(axis) = axes.clone().find(|&axis| shape[axis] == 0 && items > 0) {
            return Err(call.bad_shape(format!(
                "axis {axis} of input {shape:?} has length 0, so every index is out of range; \
                 indices {:?} must be empty too",
                indices.shape()
            )));
        }
        let picked = axes
            .clone()
            .zip(self.strides)
            .map(|(axis, &stride)| StridedAxis { size: shape[axis], stride });
        let (rows, depth) = (call.output(&[items], DType::I32)?, axes.len());
        let counted = self.merged();
        let steps = (depth + counted.len()) as u64 + 2;
        call.job(locate_kernel(), [Axis::parallel("items", items)])
            .param("picked", table(picked))
            .param("counted", table(counted.iter().copied()))
            .param("picked_axes", depth)
            .param("counted_axes", counted.len())
            .param("from_the_end", from_the_end)
            .read("indices", indices.storage(), [items, depth], |[items]| [items, Span::all(depth)])
            .write("rows", rows.storage(), [items], |tile| tile)
            .on_report(move |words| {
                let found = axes.clone().zip(words).find(|&(_, &word)| word != 0);
                let Some((axis, &index)) = found else { return Ok(()) };
                let (index, len) = (index.cast_signed(), shape[axis]);
                let lowest = if from_the_end { -(len as i64) } else { 0 };
                let message = format!(
                    "index {index} is out of range for axis {axis} of input {shape:?}, which has \
                     length {len}; indices must be in {lowest}..{len}"
                );
                Err(Error::InvalidData { op, message })
            })
            .run(|[items]| Cost::flat(items.len() as u64, 64, 2 * steps, steps))?;
        Ok(rows)
    }
}

pub(super) fn coordinate_kernel() -> Kernel {
    Kernel::new("index/coordinate")
}

/// The coordinates of flat `positions` along `axes`, as `[axes, items]`.
pub(super) fn coordinates(
    call: Call<'_>,
    positions: &Storage,
    axes: &[StridedAxis],
) -> Result<Storage> {
    let dims @ [rank, items] = [axes.len(), positions.words()];
    let output = call.scratch(rank * items)?;
    call.job(coordinate_kernel(), [Axis::parallel("axes", rank), Axis::parallel("items", items)])
        .param("table", table(axes.iter().copied()))
        .read("positions", positions, [items], |[_, items]| [items])
        .write("coordinates", &output, dims, |tile| tile)
        .run(|[axes, items]| {
            Cost::flat(items.len() as u64, 64, 4 * axes.len() as u64, axes.len() as u64 + 1)
        })?;
    Ok(output)
}

/// As [`coordinates`], for `i32` tensors.
pub(crate) fn unravel(call: Call<'_>, positions: &Tensor, axes: &[StridedAxis]) -> Result<Tensor> {
    let shape = [axes.len(), positions.len()];
    call.element_count(&shape)?;
    Ok(Tensor::over(call.gpu, &shape, DType::I32, coordinates(call, positions.storage(), axes)?))
}

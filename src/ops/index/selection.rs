//! The elements that a tensor of indices names, in the three ways that it can.

use super::expect_axis;
use super::gather::take_rows;
use super::locate::{Addressing, StridedAxis};
use super::strided::strides;
use super::targets::{Combine, Targets};
use crate::gpu::Call;
use crate::ops::axis::Along;
use crate::{Result, Tensor};

/// A user's indices.
#[derive(Clone, Copy)]
pub(crate) struct Indices<'a> {
    pub tensor: &'a Tensor,
    /// Whether a negative one counts from the end. If not, it is an error.
    pub from_the_end: bool,
}

impl<'a> From<&'a Tensor> for Indices<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self { tensor, from_the_end: false }
    }
}

/// Some `rows` of an input seen as `dims`, `[outer, rows, inner]`, which together are a tensor of
/// `shape`.
pub(crate) struct Selection {
    pub(super) rows: Tensor,
    pub(super) dims: [usize; 3],
    pub(super) shape: Vec<usize>,
}

impl Selection {
    /// For each index, all that the input has at that position of `axis`.
    pub fn of_positions(
        call: Call<'_>,
        input: &Tensor,
        axis: usize,
        indices: Indices<'_>,
    ) -> Result<Self> {
        expect_axis(call, input, axis)?;
        let old = input.shape();
        let shape = [&old[..axis], indices.tensor.shape(), &old[axis + 1..]].concat();
        call.element_count(&shape)?;
        let addressing =
            Addressing { shape: old, axes: axis..axis + 1, strides: &[1], counted: &[] };
        let rows = addressing.locate(call, indices, indices.tensor.len())?;
        Ok(Self { rows, dims: Along::of(old, axis).dims(), shape })
    }

    /// For each index, the element at the index's own coordinates, but for that of `axis`.
    pub fn of_elements(
        call: Call<'_>,
        input: &Tensor,
        axis: usize,
        indices: Indices<'_>,
    ) -> Result<Self> {
        expect_axis(call, input, axis)?;
        let (old, shape) = (input.shape(), indices.tensor.shape().to_vec());
        if shape.len() != old.len() || (0..old.len()).any(|a| a != axis && shape[a] > old[a]) {
            return Err(call.bad_shape(format!(
                "indices {shape:?} must have as many axes as input {old:?}, and be no longer in \
                 any but axis {axis}"
            )));
        }
        let strides = strides(old);
        let own = |a: usize| StridedAxis {
            size: shape[a],
            stride: if a == axis { 0 } else { strides[a] },
        };
        let addressing = Addressing {
            shape: old,
            axes: axis..axis + 1,
            strides: &strides[axis..],
            counted: &(0..old.len()).map(own).collect::<Vec<_>>(),
        };
        let rows = addressing.locate(call, indices, indices.tensor.len())?;
        Ok(Self { rows, dims: [1, input.len(), 1], shape })
    }

    /// For each tuple along the last axis of `indices`, the part of the input that it names. The
    /// first `batch` axes of the two go together.
    pub fn of_tuples(
        call: Call<'_>,
        input: &Tensor,
        indices: Indices<'_>,
        batch: usize,
    ) -> Result<Self> {
        let (old, given) = (input.shape(), indices.tensor.shape());
        let fits = |&(&depth, items): &(&usize, &[usize])| {
            batch <= items.len() && batch + depth <= old.len() && items[..batch] == old[..batch]
        };
        let Some((&depth, items)) = given.split_last().filter(fits) else {
            return Err(call.bad_shape(format!(
                "indices {given:?} must share their first {batch} axes with input {old:?}, and \
                 end in an axis that holds at most one index for each of its other axes"
            )));
        };
        let (picked, rest) = old.split_at(batch + depth);
        let shape = [items, rest].concat();
        call.element_count(&shape)?;
        let count = |sizes: &[usize]| sizes.iter().product::<usize>();
        let addressing = Addressing {
            shape: old,
            axes: batch..batch + depth,
            strides: &strides(picked)[batch..],
            counted: &[
                StridedAxis { size: count(&old[..batch]), stride: count(&picked[batch..]) },
                StridedAxis { size: count(&items[batch..]), stride: 0 },
            ],
        };
        let rows = addressing.locate(call, indices, count(items))?;
        Ok(Self { rows, dims: [1, count(picked), count(rest)], shape })
    }

    /// The selected elements of `input`, untracked.
    pub(super) fn read(&self, call: Call<'_>, input: &Tensor) -> Result<Tensor> {
        let output = take_rows(call, input.storage(), self.dims, self.rows.storage())?;
        Ok(Tensor::over(call.gpu, &self.shape, input.dtype(), output))
    }

    /// The selected elements of `input`.
    pub fn gather(self, call: Call<'_>, input: &Tensor) -> Result<Tensor> {
        let (op, whole) = (call.op, input.shape().to_vec());
        Ok(self.read(call, input)?.with_sparse_rule(input, move |gradient, total| {
            let call = Call::new(op, gradient.gpu());
            let total = total.map_or_else(|| call.filled(&whole, 0.0f32), Ok)?;
            let targets = Targets::sorted(call, self.rows.storage())?;
            targets.scatter(call, gradient, Combine::Add, &total, self.dims)?;
            Ok(total)
        }))
    }
}

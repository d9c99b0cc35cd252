//! Gathering and scattering by an index for each element, or by tuples of indices, as ONNX has
//! them. A negative index counts from the end. They have no gradients.

use super::expect_axis;
use super::gather::take_rows;
use super::locate::Addressing;
use super::scatter::{Combine, Targets};
use super::strided::{View, collect, strides};
use crate::gpu::{Call, Storage};
use crate::{Result, Tensor};

/// Some rows of an input `[1, rows, inner]`, which together are a tensor of `shape`.
struct Selection {
    rows: Storage,
    dims: [usize; 3],
    shape: Vec<usize>,
}

impl Selection {
    /// For each index, the element at the index's own coordinates, but for that of `axis`.
    fn of_elements(call: Call<'_>, input: &Tensor, axis: usize, indices: &Tensor) -> Result<Self> {
        expect_axis(call, input, axis)?;
        let (old, shape) = (input.shape(), indices.shape().to_vec());
        if shape.len() != old.len() || (0..old.len()).any(|a| a != axis && shape[a] > old[a]) {
            return Err(call.bad_shape(format!(
                "indices {shape:?} must have as many axes as input {old:?}, and be no longer in \
                 any but axis {axis}"
            )));
        }
        let strides = strides(old);
        let own = |a: usize| [shape[a], if a == axis { 0 } else { strides[a] }];
        let addressing = Addressing {
            shape: old,
            axes: axis..axis + 1,
            strides: &strides[axis..],
            counted: &(0..old.len()).map(own).collect::<Vec<_>>(),
            from_the_end: true,
        };
        let rows = addressing.locate(call, indices, indices.len())?;
        Ok(Self { rows, dims: [1, input.len(), 1], shape })
    }

    /// For each tuple along the last axis of `indices`, the part of the input that it names. The
    /// first `batch` axes of the two go together.
    fn of_tuples(call: Call<'_>, input: &Tensor, indices: &Tensor, batch: usize) -> Result<Self> {
        let (old, given) = (input.shape(), indices.shape());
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
                [count(&old[..batch]), count(&picked[batch..])],
                [count(&items[batch..]), 0],
            ],
            from_the_end: true,
        };
        let rows = addressing.locate(call, indices, count(items))?;
        Ok(Self { rows, dims: [1, count(picked), count(rest)], shape })
    }

    fn gather(self, call: Call<'_>, input: &Tensor) -> Result<Tensor> {
        let output = take_rows(call, input.storage(), self.dims, &self.rows)?;
        Ok(Tensor::over(call.gpu, &self.shape, input.dtype(), output))
    }

    fn scatter(
        self,
        call: Call<'_>,
        input: &Tensor,
        updates: &Tensor,
        combine: Combine,
    ) -> Result<Tensor> {
        call.expect("updates", updates, input.dtype())?;
        if updates.shape() != self.shape {
            return Err(call.bad_shape(format!(
                "updates has shape {:?}, but must be {:?} to match the input and the indices",
                updates.shape(),
                self.shape
            )));
        }
        let targets = match combine {
            Combine::Replace => Targets::last(call, self.rows, self.dims[1])?,
            _ => Targets::sorted(call, &self.rows)?,
        };
        let output = collect(call, input, &View::of(input), input.shape())?;
        targets.scatter(call, updates, combine, &output, self.dims)?;
        Ok(output)
    }
}

pub(crate) fn gather_elements(input: &Tensor, axis: usize, indices: &Tensor) -> Result<Tensor> {
    let call = Call::new("gather_elements", input.gpu());
    Selection::of_elements(call, input, axis, indices)?.gather(call, input)
}

pub(crate) fn gather_nd(input: &Tensor, indices: &Tensor, batch_dims: usize) -> Result<Tensor> {
    let call = Call::new("gather_nd", input.gpu());
    Selection::of_tuples(call, input, indices, batch_dims)?.gather(call, input)
}

/// `input` with `updates` applied, in row-major order, where [`gather_elements`] would read.
pub(crate) fn scatter_elements(
    input: &Tensor,
    axis: usize,
    indices: &Tensor,
    updates: &Tensor,
    combine: Combine,
) -> Result<Tensor> {
    let call = Call::new("scatter_elements", input.gpu());
    Selection::of_elements(call, input, axis, indices)?.scatter(call, input, updates, combine)
}

/// `input` with `updates` applied, in row-major order, where [`gather_nd`] would read.
pub(crate) fn scatter_nd(
    input: &Tensor,
    indices: &Tensor,
    updates: &Tensor,
    combine: Combine,
) -> Result<Tensor> {
    let call = Call::new("scatter_nd", input.gpu());
    Selection::of_tuples(call, input, indices, 0)?.scatter(call, input, updates, combine)
}

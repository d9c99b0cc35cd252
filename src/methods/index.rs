//! The methods that move, pick and join elements.

use std::ops::RangeBounds;

use super::elementwise::forward;
use super::{Axes, Axis};
use crate::gpu::Call;
use crate::ops::{self, PadMode, ScatterMode, SortOrder};
use crate::{Result, Tensor};

/// # Moving, picking and joining
///
/// ```
/// use inbounds::{Gpu, Tensor};
///
/// let x = Tensor::from_slice(&Gpu::new()?, [2, 3], &[1, 2, 3, 4, 5, 6])?;
/// assert_eq!(x.slice(-1, 1..)?.transpose(0, 1)?.to_vec::<i32>()?, [2, 5, 3, 6]);
/// assert_eq!(Tensor::concat([&x, &x], -1)?.shape(), [2, 6]);
/// let [top, bottom] = x.flip(-1)?.chunk(0)?;
/// assert_eq!(Tensor::stack([top, bottom], -1)?.to_vec::<i32>()?, [3, 6, 2, 5, 1, 4]);
/// # Ok::<(), inbounds::Error>(())
/// ```
impl Tensor {
    /// [`ops::permute`]: axis `i` of the result is `axes[i]` of this tensor.
    pub fn permute(&self, axes: impl Axes) -> Result<Self> {
        ops::permute(self, self.axes("permute", axes)?)
    }

    /// Swaps two axes.
    pub fn transpose(&self, first: impl Axis, second: impl Axis) -> Result<Self> {
        let mut axes = Vec::from_iter(0..self.rank());
        axes.swap(self.axis("transpose", first)?, self.axis("transpose", second)?);
        ops::permute(self, axes)
    }

    forward! {
        broadcast_to(shape: impl AsRef<[usize]>);
        tile(repeats: impl AsRef<[usize]>);
        pad(amounts: impl AsRef<[[usize; 2]]>, mode: PadMode);
        tril(diagonal: isize);
        triu(diagonal: isize);
        nonzero();
        one_hot(classes: usize);
    }

    /// [`ops::flip`]: the order of each of `axes` reversed.
    pub fn flip(&self, axes: impl Axes) -> Result<Self> {
        ops::flip(self, self.axes("flip", axes)?)
    }

    /// [`ops::slice`]: the positions `range` of `axis`.
    pub fn slice(&self, axis: impl Axis, range: impl RangeBounds<usize>) -> Result<Self> {
        ops::slice(self, self.axis("slice", axis)?, range)
    }

    /// [`ops::slice_step`]: every `step`th of the positions `range` of `axis`.
    pub fn slice_step(
        &self,
        axis: impl Axis,
        range: impl RangeBounds<usize>,
        step: usize,
    ) -> Result<Self> {
        ops::slice_step(self, self.axis("slice_step", axis)?, range, step)
    }

    /// [`ops::split`]: `axis` cut into parts of these `sizes`.
    pub fn split(&self, axis: impl Axis, sizes: impl AsRef<[usize]>) -> Result<Vec<Self>> {
        ops::split(self, self.axis("split", axis)?, sizes)
    }

    /// `axis` cut into `N` equal parts, as in `let [mean, deviation] = x.chunk(1)?`. Unlike in
    /// PyTorch, a length that is no multiple of `N` is an error.
    pub fn chunk<const N: usize>(&self, axis: impl Axis) -> Result<[Self; N]> {
        let call = Call::new("Tensor::chunk", self.gpu());
        let (axis, shape) = (self.axis(call.op, axis)?, self.shape());
        if shape[axis].checked_rem(N) != Some(0) {
            return Err(call.bad_shape(format!(
                "axis {axis} of {shape:?} does not divide into {N} equal parts; give `split` the sizes"
            )));
        }
        let parts = ops::split(self, axis, [shape[axis] / N; N])?;
        Ok(std::array::from_fn(|part| parts[part].clone()))
    }

    /// [`ops::gather`]: the positions of `axis` that `indices` name, as PyTorch's `index_select`.
    pub fn gather(&self, axis: impl Axis, indices: &Self) -> Result<Self> {
        ops::gather(self, self.axis("gather", axis)?, indices)
    }

    /// [`ops::gather_along`]: one element of `axis` for each index, as PyTorch's `gather`.
    pub fn gather_along(&self, axis: impl Axis, indices: &Self) -> Result<Self> {
        ops::gather_along(self, self.axis("gather_along", axis)?, indices)
    }

    /// [`ops::scatter`]: this tensor, with `updates` where `indices` point along `axis`.
    pub fn scatter(
        &self,
        axis: impl Axis,
        indices: &Self,
        updates: &Self,
        mode: ScatterMode,
    ) -> Result<Self> {
        ops::scatter(self, self.axis("scatter", axis)?, indices, updates, mode)
    }

    /// [`ops::sort`]: the values in `order` along `axis`, and their indices.
    pub fn sort(&self, axis: impl Axis, order: SortOrder) -> Result<(Self, Self)> {
        ops::sort(self, self.axis("sort", axis)?, order)
    }

    /// [`ops::top_k`]: the `k` largest values along the last axis, and their indices.
    pub fn top_k(&self, k: usize) -> Result<(Self, Self)> {
        ops::top_k(self, k)
    }

    /// [`ops::concat`]: `tensors` end to end along `axis`.
    pub fn concat(
        tensors: impl IntoIterator<Item = impl AsRef<Self>>,
        axis: impl Axis,
    ) -> Result<Self> {
        let tensors = Vec::from_iter(tensors);
        // The operator refuses an empty list, whatever the axis.
        let axis = tensors.first().map_or(Ok(0), |first| first.as_ref().axis("concat", axis))?;
        ops::concat(tensors, axis)
    }

    /// [`ops::stack`]: `tensors` side by side along a new axis, which is `axis` of the result.
    pub fn stack(
        tensors: impl IntoIterator<Item = impl AsRef<Self>>,
        axis: impl Axis,
    ) -> Result<Self> {
        let tensors = Vec::from_iter(tensors);
        let axis = tensors.first().map_or(Ok(0), |first| first.as_ref().new_axis("stack", axis))?;
        ops::stack(tensors, axis)
    }
}

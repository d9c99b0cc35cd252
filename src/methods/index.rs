//! The methods that move, pick and join elements.

use std::ops::RangeBounds;

use super::elementwise::forward;
use super::{Axes, Axis};
use crate::{Result, Tensor, ops};

/// # Moving, picking and joining
///
/// ```
/// use inbounds::{Gpu, Tensor};
///
/// let x = Tensor::from_slice(&Gpu::new()?, [2, 3], &[1, 2, 3, 4, 5, 6])?;
/// assert_eq!(x.slice(-1, 1..)?.transpose(0, 1)?.to_vec::<i32>()?, [2, 5, 3, 6]);
/// assert_eq!(Tensor::concat([&x, &x], -1)?.shape(), [2, 6]);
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
    }

    /// [`ops::slice`]: the positions `range` of `axis`.
    pub fn slice(&self, axis: impl Axis, range: impl RangeBounds<usize>) -> Result<Self> {
        ops::slice(self, self.axis("slice", axis)?, range)
    }

    /// [`ops::gather`]: the positions of `axis` that `indices` name, as PyTorch's `index_select`.
    pub fn gather(&self, axis: impl Axis, indices: &Self) -> Result<Self> {
        ops::gather(self, self.axis("gather", axis)?, indices)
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
}

//! The methods that tell a shape, or change it and copy nothing.

use super::{Axis, Sizes};
use crate::gpu::Call;
use crate::{Result, Tensor};

/// # Shapes
///
/// None of these copies anything.
///
/// ```
/// use inbounds::{Gpu, Tensor};
///
/// let features = Tensor::zeros(&Gpu::new()?, [2, 3, 4, 5])?;
/// let [batch, channels, _, _] = features.dims()?;
/// assert_eq!(features.view((batch, channels, -1))?.shape(), [2, 3, 20]);
/// assert_eq!(features.flatten(1)?.unsqueeze(-1)?.shape(), [2, 60, 1]);
/// # Ok::<(), inbounds::Error>(())
/// ```
impl Tensor {
    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The size of one axis.
    pub fn size(&self, axis: impl Axis) -> Result<usize> {
        Ok(self.shape()[self.axis("Tensor::size", axis)?])
    }

    /// The shape as an array, for a pattern such as `[n, c, h, w]`. Another rank is an error.
    pub fn dims<const RANK: usize>(&self) -> Result<[usize; RANK]> {
        self.shape().try_into().map_err(|_| {
            let (shape, rank) = (self.shape(), self.rank());
            Call::new("Tensor::dims", self.gpu())
                .bad_shape(format!("{shape:?} has {rank} axes, but {RANK} were asked for"))
        })
    }

    /// As [`reshape`](Self::reshape), but one of the `sizes` may be `-1`, and is inferred.
    pub fn view(&self, sizes: impl Sizes) -> Result<Self> {
        self.reshape(self.inferred("Tensor::view", sizes)?)
    }

    /// Merges `start` and all the axes after it into one.
    pub fn flatten(&self, start: impl Axis) -> Result<Self> {
        // As in PyTorch, a scalar flattens to one element.
        let start = match self.rank() {
            0 => self.new_axis("Tensor::flatten", start)?,
            _ => self.axis("Tensor::flatten", start)?,
        };
        let (kept, merged) = self.shape().split_at(start);
        self.reshape([kept, &[merged.iter().product()]].concat())
    }

    /// Removes `axis`, which must have size 1.
    pub fn squeeze(&self, axis: impl Axis) -> Result<Self> {
        let (call, mut shape) = (Call::new("Tensor::squeeze", self.gpu()), self.shape().to_vec());
        let axis = self.axis(call.op, axis)?;
        match shape.remove(axis) {
            1 => self.reshape(shape),
            size => Err(call.bad_shape(format!(
                "axis {axis} of {:?} has size {size}, not 1; reduce or slice it first",
                self.shape()
            ))),
        }
    }

    /// Inserts an axis of size 1, which is `axis` of the result.
    pub fn unsqueeze(&self, axis: impl Axis) -> Result<Self> {
        let (call, mut shape) = (Call::new("Tensor::unsqueeze", self.gpu()), self.shape().to_vec());
        shape.insert(self.new_axis(call.op, axis)?, 1);
        call.element_count(&shape)?;
        self.reshape(shape)
    }
}

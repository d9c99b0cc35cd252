//! A box of a tensor, which some kernels can read or write where it lies.

use std::ops::Range;

use super::elementwise::copy_into;
use super::index::{AxisSlice, strided_slice};
use crate::gpu::{Call, Span};
use crate::{Result, Tensor};

/// An untracked box of a tensor. One that is read may also repeat each of its elements.
#[derive(Clone)]
pub(crate) struct Part {
    tensor: Tensor,
    extents: Vec<Extent>,
}

/// One axis of a part: its position `i` is `start + (i >> shift)` of the tensor's `whole`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Extent {
    pub whole: usize,
    pub start: usize,
    pub len: usize,
    pub shift: u32,
}

impl Extent {
    pub fn all(len: usize) -> Self {
        Self { whole: len, start: 0, len, shift: 0 }
    }

    pub fn is_all(self) -> bool {
        self == Self::all(self.whole)
    }

    /// Where these positions lie in the tensor.
    pub fn reach(self, positions: Span) -> Span {
        let cells = positions.blocks(1 << self.shift);
        Span::new(self.start + cells.start, self.start + cells.end)
    }
}

impl From<&Tensor> for Part {
    fn from(tensor: &Tensor) -> Self {
        let extents = tensor.shape().iter().map(|&len| Extent::all(len)).collect();
        Self { tensor: tensor.detached(), extents }
    }
}

impl Part {
    /// The tensor that it is a part of.
    pub fn whole(&self) -> &Tensor {
        &self.tensor
    }

    pub fn shape(&self) -> Vec<usize> {
        self.extents.iter().map(|extent| extent.len).collect()
    }

    pub(super) fn extents(&self) -> &[Extent] {
        &self.extents
    }

    /// The positions `range` of `axis`. `None` if it has no such positions, or repeats them.
    #[allow(dead_code, reason = "only a model's slices are read so")]
    pub fn narrowed(mut self, axis: usize, range: Range<usize>) -> Option<Self> {
        let extent = self.extents.get_mut(axis)?;
        if range != (0..extent.len) {
            if extent.shift != 0 || range.start > range.end || range.end > extent.len {
                return None;
            }
            (extent.start, extent.len) = (extent.start + range.start, range.len());
        }
        Some(self)
    }

    /// With each position of `axis` repeated so many `times`. `None` unless that is a power of
    /// two, which takes no division, and the kernels have a dimension for each axis.
    #[allow(dead_code, reason = "only a model's `Resize` is read so")]
    pub fn enlarged(mut self, axis: usize, times: usize) -> Option<Self> {
        let fits = times.is_power_of_two() && self.extents.len() <= 4;
        let extent = self.extents.get_mut(axis).filter(|extent| fits && extent.len > 0)?;
        extent.len = extent.len.checked_mul(times).filter(|&len| len <= i32::MAX as usize)?;
        extent.shift += times.ilog2();
        Some(self)
    }

    pub(super) fn lies_in(&self, tensor: &Tensor) -> bool {
        self.tensor.storage().is(tensor.storage())
    }

    /// Its elements as a tensor, which takes a copy unless it is all of one.
    pub fn to_tensor(&self, call: Call<'_>) -> Result<Tensor> {
        if self.extents.iter().all(|extent| extent.is_all()) {
            return Ok(self.tensor.clone());
        }
        if self.extents.iter().all(|extent| extent.shift == 0) {
            let slice = |extent: &Extent| AxisSlice::from(extent.start..extent.start + extent.len);
            return strided_slice(call, &self.tensor, self.extents.iter().map(slice).collect());
        }
        let output = call.output(&self.shape(), self.tensor.dtype())?;
        copy_into(call, &output, 0, &[(0, self.clone())])?;
        Ok(output)
    }

    /// The same elements in a tensor of their own.
    pub(super) fn copied(&self, call: Call<'_>) -> Result<Self> {
        let tensor = self.to_tensor(call)?;
        Ok(Self::from(&if self.lies_in(&tensor) { call.copy_of(&tensor)? } else { tensor }))
    }
}

//! A tensor seen through reshapes, transposes and slices, for kernels that read it where it lies.

use std::ops::Range;

use smallvec::SmallVec;

use super::strided::{View, Write, add, collect, copy};
use crate::gpu::Call;
use crate::{Result, Tensor};

const MAX_RANK: usize = 8;

/// Where the elements of an array lie in a tensor. It passes no gradient on.
#[derive(Clone)]
pub(crate) struct Strided {
    tensor: Tensor,
    rank: usize,
    shape: [usize; MAX_RANK],
    /// Zero where an element is repeated, and for every axis of one element.
    strides: [usize; MAX_RANK],
    offset: usize,
}

impl From<&Tensor> for Strided {
    fn from(tensor: &Tensor) -> Self {
        let mut view = Self::of_axes(tensor.detached(), 0, tensor.shape().iter().map(|&n| (n, 0)));
        let mut stride = 1;
        for axis in (0..view.rank).rev().filter(|&axis| view.shape[axis] != 1) {
            view.strides[axis] = stride;
            stride *= view.shape[axis];
        }
        view
    }
}

impl Strided {
    /// The elements of `tensor` from `offset` on, along at most 8 axes of (length, stride).
    pub(in crate::ops) fn of_axes(
        tensor: Tensor,
        offset: usize,
        axes: impl IntoIterator<Item = (usize, usize)>,
    ) -> Self {
        let (shape, strides) = ([1; MAX_RANK], [0; MAX_RANK]);
        let mut view = Self { tensor, rank: 0, shape, strides, offset };
        for (len, stride) in axes {
            view.shape[view.rank] = len;
            view.strides[view.rank] = if len == 1 { 0 } else { stride };
            view.rank += 1;
        }
        view
    }

    fn with_axes(&self, axes: impl IntoIterator<Item = (usize, usize)>) -> Self {
        Self::of_axes(self.tensor.clone(), self.offset, axes)
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    pub(in crate::ops) fn strides(&self) -> &[usize] {
        &self.strides[..self.rank]
    }

    pub(in crate::ops) fn offset(&self) -> usize {
        self.offset
    }

    /// The tensor that holds the elements.
    pub fn base(&self) -> &Tensor {
        &self.tensor
    }

    /// Axis `i` of the result is axis `order[i]` of this.
    pub fn permute(&self, call: Call<'_>, order: &[usize]) -> Result<Self> {
        inverse_order(call, order, self.shape())?;
        Ok(self.with_axes(order.iter().map(|&axis| (self.shape[axis], self.strides[axis]))))
    }

    /// With the last two axes swapped, if there are two.
    pub fn transposed(&self) -> Self {
        let mut view = self.clone();
        if let Some(rows) = self.rank.checked_sub(2) {
            view.shape.swap(rows, rows + 1);
            view.strides.swap(rows, rows + 1);
        }
        view
    }

    pub fn slice(&self, call: Call<'_>, axis: usize, range: Range<usize>) -> Result<Self> {
        let shape = self.shape();
        if shape.get(axis).is_none_or(|&len| range.start > range.end || range.end > len) {
            return Err(
                call.bad_argument(format!("{range:?} is no part of axis {axis} of {shape:?}"))
            );
        }
        let len = |own: usize| if own == axis { range.len() } else { shape[own] };
        let mut view = self.with_axes((0..self.rank).map(|own| (len(own), self.strides[own])));
        view.offset += range.start * self.strides[axis];
        Ok(view)
    }

    /// Whether it can be repeated to fill `shape`, by NumPy's rule.
    pub fn broadcasts_to(&self, shape: &[usize]) -> bool {
        let mut sizes = self.shape().iter().rev().zip(shape.iter().rev());
        self.rank <= shape.len() && sizes.all(|(&from, &to)| from == to || from == 1)
    }

    /// The result may count more elements than a tensor can hold.
    pub fn broadcast_to(&self, call: Call<'_>, shape: &[usize]) -> Result<Self> {
        if shape.len() > MAX_RANK || !self.broadcasts_to(shape) {
            return Err(call.bad_shape(format!(
                "{:?} cannot be repeated to fill {shape:?}; counting from the last, each of its \
                 axes must have the same size, or size 1",
                self.shape()
            )));
        }
        let strides = std::iter::repeat_n(&0, shape.len() - self.rank).chain(self.strides());
        Ok(self.with_axes(shape.iter().copied().zip(strides.copied())))
    }

    /// Its matrices, in the last two axes, repeated to fill `batch`.
    pub(in crate::ops) fn batched(&self, call: Call<'_>, batch: &[usize]) -> Result<Self> {
        let mut shape = SmallVec::<[usize; MAX_RANK]>::from_slice(batch);
        shape.extend_from_slice(&self.shape()[self.rank.saturating_sub(2)..]);
        self.broadcast_to(call, &shape)
    }

    /// The same elements in `shape`. They are copied if no strides can express that.
    pub fn reshape(&self, call: Call<'_>, shape: &[usize]) -> Result<Self> {
        if call.element_count(shape)? != call.element_count(self.shape())? {
            return Err(
                call.bad_shape(format!("{:?} cannot be reshaped to {shape:?}", self.shape()))
            );
        }
        call.prepare(&Write::Copy.kernel())?;
        match self.restrided(shape) {
            Some(view) => Ok(view),
            None => Ok(Self::from(&self.to_tensor(call)?.reshape(shape)?)),
        }
    }

    /// From the last axis on, each new axis takes a factor of a run of old ones that lie evenly.
    fn restrided(&self, shape: &[usize]) -> Option<Self> {
        let mut view = self.with_axes(shape.iter().map(|&len| (len, 0)));
        if shape.contains(&0) {
            return Some(view);
        }
        let old = self.shape().iter().zip(self.strides()).rev();
        let mut old = old.filter(|&(&len, _)| len != 1);
        let (mut left, mut stride) = (1usize, 0);
        for (axis, &len) in shape.iter().enumerate().rev().filter(|&(_, &len)| len != 1) {
            while !left.is_multiple_of(len) {
                let (&old_len, &old_stride) = old.next()?;
                if left == 1 {
                    stride = old_stride;
                } else if old_stride != stride * left {
                    return None;
                }
                left *= old_len;
            }
            view.strides[axis] = stride;
            (left, stride) = (left / len, stride * len);
        }
        Some(view)
    }

    /// A tensor of these elements, which is a copy unless they are all of the base, in order.
    pub fn to_tensor(&self, call: Call<'_>) -> Result<Tensor> {
        call.prepare(&Write::Copy.kernel())?;
        let len = call.element_count(self.shape())?;
        if len == self.tensor.len() && self.restrided(&[len]).is_some_and(|v| v.is_dense()) {
            return self.tensor.reshape(self.shape());
        }
        collect(call, &self.tensor, &self.steps(), self.shape())
    }

    /// Adds `addend`, which has this shape, to these elements of an unfinished tensor.
    pub(in crate::ops) fn add_in_place(&self, call: Call<'_>, addend: &Tensor) -> Result<()> {
        add(call, self.shape(), &View::of(addend), &self.steps())
    }

    /// Writes `source`, which has this shape, to these elements of an unfinished tensor.
    pub(in crate::ops) fn write_in_place(&self, call: Call<'_>, source: &Self) -> Result<()> {
        copy(call, self.shape(), &source.steps(), &self.steps())
    }

    pub(in crate::ops) fn prepare_add_in_place(call: Call<'_>) -> Result<()> {
        call.prepare(&Write::Add.kernel())
    }

    fn steps(&self) -> View<'_> {
        let steps = self.strides().iter().map(|&stride| stride as i64).collect();
        View { storage: self.tensor.storage(), origin: self.offset, steps }
    }

    fn is_dense(&self) -> bool {
        self.shape[0] <= 1 || self.strides[0] == 1
    }

    /// The same array in a tensor of its own, in which what is repeated is stored once.
    pub(in crate::ops) fn compacted(&self, call: Call<'_>) -> Result<Self> {
        let axes = self.shape().iter().zip(self.strides());
        let once = self.with_axes(axes.map(|(&len, &by)| (if by == 0 { 1 } else { len }, by)));
        Self::from(&once.to_tensor(call)?).broadcast_to(call, self.shape())
    }
}

/// The order of axes that undoes `order`, which must name each axis of `shape` once.
pub(in crate::ops) fn inverse_order(
    call: Call<'_>,
    order: &[usize],
    shape: &[usize],
) -> Result<Vec<usize>> {
    let inverse: Option<Vec<_>> =
        (0..shape.len()).map(|axis| order.iter().position(|&named| named == axis)).collect();
    inverse.filter(|_| order.len() == shape.len()).ok_or_else(|| {
        call.bad_argument(format!(
            "axes {order:?} must name each of the {} axes of input {shape:?} once, counting from 0",
            shape.len()
        ))
    })
}

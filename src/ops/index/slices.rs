//! Operators that take evenly spaced positions of each axis.

use std::ops::{Bound, Range, RangeBounds};

use super::layout::unmoved;
use super::strided::{View, add, collect, copy};
use super::{axis_mask, expect_axis};
use crate::gpu::Call;
use crate::ops::Size2d;
use crate::{Result, Tensor};

/// `len` positions of an axis, `step` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AxisSlice {
    pub start: usize,
    pub step: i64,
    pub len: usize,
}

impl AxisSlice {
    /// Every position of each axis.
    pub fn all(shape: &[usize]) -> Vec<Self> {
        shape.iter().map(|&len| Self::from(0..len)).collect()
    }
}

impl From<Range<usize>> for AxisSlice {
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start, step: 1, len: range.len() }
    }
}

fn strided_view<'a>(tensor: &'a Tensor, slices: &[AxisSlice]) -> View<'a> {
    let mut view = View::of(tensor);
    for (axis, &AxisSlice { start, step, len }) in slices.iter().enumerate() {
        view = view.starting_at(axis, if len > 0 { start } else { 0 });
        view.steps[axis] *= if len > 1 { step } else { 1 };
    }
    view
}

/// The elements of `input` in one slice of each axis. The caller has checked that they lie
/// within it, and that no step is 0.
pub(crate) fn strided_slice(
    call: Call<'_>,
    input: &Tensor,
    slices: Vec<AxisSlice>,
) -> Result<Tensor> {
    let shape: Vec<_> = slices.iter().map(|part| part.len).collect();
    let view = strided_view(input, &slices);
    if shape == input.shape() && view.steps == View::of(input).steps {
        return unmoved(call, input, &shape);
    }
    let (op, whole) = (call.op, input.shape().to_vec());
    Ok(collect(call, input, &view, &shape)?.with_sparse_rule(input, move |gradient, total| {
        let call = Call::new(op, gradient.gpu());
        let write = if total.is_some() { add } else { copy };
        let total = total.map_or_else(|| call.filled(&whole, 0.0f32), Ok)?;
        write(call, &shape, &View::of(gradient), &strided_view(&total, &slices))?;
        Ok(total)
    }))
}

/// As [`strided_slice`], with all of every axis but one.
pub(super) fn narrow(
    call: Call<'_>,
    input: &Tensor,
    axis: usize,
    part: impl Into<AxisSlice>,
) -> Result<Tensor> {
    let mut slices = AxisSlice::all(input.shape());
    slices[axis] = part.into();
    strided_slice(call, input, slices)
}

fn checked_range(
    call: Call<'_>,
    input: &Tensor,
    axis: usize,
    range: impl RangeBounds<usize>,
) -> Result<Range<usize>> {
    let len = expect_axis(call, input, axis)?;
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    if start > end || end > len {
        return Err(call.bad_shape(format!(
            "range {start}..{end} must rise, and lie within 0..{len}, which is axis {axis} of \
             input {:?}",
            input.shape()
        )));
    }
    Ok(start..end)
}

/// The positions `range` of one axis of `input`, as in `slice(&boxes, 1, 2..4)`: PyTorch's
/// `narrow`.
///
/// A range that passes the end of the axis is an error, and is never cut short.
///
/// The gradients of slices, gathers and [`top_k`](super::top_k) are added in place. So a backward
/// pass through n parts of one tensor passes over the whole tensor once, and not n times.
pub fn slice(input: &Tensor, axis: usize, range: impl RangeBounds<usize>) -> Result<Tensor> {
    let call = Call::new("slice", input.gpu());
    narrow(call, input, axis, checked_range(call, input, axis, range)?)
}

/// As [`slice()`], but only every `step`th position, from the range's start. To go backwards,
/// [`flip`] the result.
///
#[doc = example!(
    "let x = Tensor::from_slice(&gpu, [6], &[0, 1, 2, 3, 4, 5])?;",
    "assert_eq!(ops::slice_step(&x, 0, 1.., 2)?.to_vec::<i32>()?, [1, 3, 5]);",
)]
pub fn slice_step(
    input: &Tensor,
    axis: usize,
    range: impl RangeBounds<usize>,
    step: usize,
) -> Result<Tensor> {
    let call = Call::new("slice_step", input.gpu());
    let range = checked_range(call, input, axis, range)?;
    if step == 0 {
        return Err(call.bad_argument("step is 0, but must be at least 1"));
    }
    let (len, step) = (range.len().div_ceil(step), step.min(range.len()) as i64);
    narrow(call, input, axis, AxisSlice { start: range.start, step, len })
}

/// The rectangle of `input` `[.., H, W]` that has its corner at `[top, left]`, as
/// `[.., height, width]`. It must lie within the input.
pub fn crop(input: &Tensor, corner: [usize; 2], size: impl Into<Size2d>) -> Result<Tensor> {
    let (call, Size2d(size)) = (Call::new("crop", input.gpu()), size.into());
    let whole = input.shape();
    let Some((planes, sides)) = whole.split_last_chunk::<2>() else {
        return Err(call.bad_shape(format!("input has shape {whole:?}, but must be [.., H, W]")));
    };
    if (0..2).any(|side| corner[side].saturating_add(size[side]) > sides[side]) {
        return Err(call.bad_shape(format!(
            "a rectangle of size {size:?} at {corner:?} does not lie within the last two axes \
             of input {whole:?}"
        )));
    }
    let mut slices = AxisSlice::all(planes);
    slices.extend([0, 1].map(|side| AxisSlice::from(corner[side]..corner[side] + size[side])));
    strided_slice(call, input, slices)
}

/// `input` cut along `axis` into parts of these `sizes`, which must add up to its length.
///
#[doc = example!(
    "let row = Tensor::from_slice(&gpu, [1, 5], &[0, 10, 20, 30, 40])?;",
    "let parts = ops::split(&row, 1, [1, 4])?;",
    "assert_eq!(parts[1].to_vec::<i32>()?, [10, 20, 30, 40]);",
)]
pub fn split(input: &Tensor, axis: usize, sizes: impl AsRef<[usize]>) -> Result<Vec<Tensor>> {
    let (call, sizes) = (Call::new("split", input.gpu()), sizes.as_ref());
    let len = expect_axis(call, input, axis)?;
    if sizes.iter().try_fold(0usize, |sum, &size| sum.checked_add(size)) != Some(len) {
        return Err(call.bad_shape(format!(
            "sizes {sizes:?} must add up to {len}, the length of axis {axis} of input {:?}",
            input.shape()
        )));
    }
    let mut end = 0;
    let part = |&size: &usize| {
        end += size;
        narrow(call, input, axis, end - size..end)
    };
    sizes.iter().map(part).collect()
}

/// `input` with the order of each of `axes` reversed.
///
#[doc = example!(
    "let image = Tensor::from_slice(&gpu, [2, 2], &[1, 2, 3, 4])?;",
    "assert_eq!(ops::flip(&image, [1])?.to_vec::<i32>()?, [2, 1, 4, 3]);",
)]
pub fn flip(input: &Tensor, axes: impl AsRef<[usize]>) -> Result<Tensor> {
    reverse(Call::new("flip", input.gpu()), input, axes.as_ref())
}

pub(in crate::ops) fn reverse(call: Call<'_>, input: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let part = |(&len, is_reversed): (&usize, bool)| match is_reversed {
        true => AxisSlice { start: len.saturating_sub(1), step: -1, len },
        false => AxisSlice::from(0..len),
    };
    let mask = axis_mask(call, input, axes)?;
    strided_slice(call, input, input.shape().iter().zip(mask).map(part).collect())
}

//! Operators that move elements by their positions alone.

use std::ops::{Bound, RangeBounds};

use super::expect_axis;
use super::strided::{View, collect, copy, strided_kernel};
use crate::gpu::Call;
use crate::ops::{Size2d, sum_to};
use crate::{Result, Tensor};

/// `input` itself as `shape`, for a call that happens to move nothing.
fn unmoved(call: Call<'_>, input: &Tensor, shape: &[usize]) -> Result<Tensor> {
    call.prepare(&strided_kernel())?;
    input.reshape(shape)
}

/// The box of `input` that has `shape`, and starts at `corner`: pairs of an axis and a position.
fn part<const N: usize>(
    call: Call<'_>,
    input: &Tensor,
    corner: [(usize, usize); N],
    shape: &[usize],
) -> Result<Tensor> {
    fn view<const N: usize>(tensor: &Tensor, corner: [(usize, usize); N]) -> View<'_> {
        corner.into_iter().fold(View::of(tensor), |view, (axis, start)| view.from(axis, start))
    }
    if shape == input.shape() {
        return unmoved(call, input, shape);
    }
    let (op, whole) = (call.op, input.shape().to_vec());
    let output = collect(call, input, &view(input, corner), shape)?;
    Ok(output.with_rule([Some(input)], move |gradient, _| {
        let call = Call::new(op, gradient.gpu());
        let spread = call.filled(&whole, 0.0f32)?;
        copy(call, gradient.shape(), &View::of(gradient), &view(&spread, corner))?;
        Ok([Some(spread)])
    }))
}

/// The positions `range` of one axis of `input`, as in `slice(&boxes, 1, 2..4)`.
///
/// A range that passes the end of the axis is an error, and is never cut short.
pub fn slice(input: &Tensor, axis: usize, range: impl RangeBounds<usize>) -> Result<Tensor> {
    let call = Call::new("slice", input.gpu());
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
    let mut shape = input.shape().to_vec();
    if start > end || end > len {
        return Err(call.bad_shape(format!(
            "range {start}..{end} must rise, and lie within 0..{len}, which is axis {axis} of \
             input {shape:?}"
        )));
    }
    shape[axis] = end - start;
    part(call, input, [(axis, start)], &shape)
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
    let corner = [0, 1].map(|side| (planes.len() + side, corner[side]));
    part(call, input, corner, &[planes, &size].concat())
}

/// `tensors` end to end along `axis`, as in `concat([&a, &b], 1)` or `concat(&levels, 0)`.
///
/// There must be at least one. They must agree in type, and in the size of every other axis.
pub fn concat(
    tensors: impl IntoIterator<Item = impl AsRef<Tensor>>,
    axis: usize,
) -> Result<Tensor> {
    const OP: &str = "concat";
    let given: Vec<_> = tensors.into_iter().collect();
    let tensors: Vec<&Tensor> = given.iter().map(AsRef::as_ref).collect();
    let Some(&first) = tensors.first() else {
        let message = "there are no tensors; give at least one, which may be empty".into();
        return Err(crate::Error::InvalidArgument { op: OP, message });
    };
    let call = Call::new(OP, first.gpu());
    expect_axis(call, first, axis)?;
    let (mut shape, mut starts) = (first.shape().to_vec(), vec![0usize]);
    for (number, tensor) in tensors.iter().enumerate() {
        call.expect(&format!("tensor {number}"), tensor, first.dtype())?;
        let own = tensor.shape();
        if own.len() != shape.len() || (0..own.len()).any(|a| a != axis && own[a] != shape[a]) {
            return Err(call.bad_shape(format!(
                "tensor {number} has shape {own:?}, but must match tensor 0, {shape:?}, in every \
                 axis but {axis}"
            )));
        }
        starts.push(starts[number].saturating_add(own[axis]));
    }
    if tensors.len() == 1 {
        return unmoved(call, first, &shape);
    }
    shape[axis] = starts[tensors.len()];
    let output = call.output(&shape, first.dtype())?;
    for (tensor, &start) in tensors.iter().zip(&starts) {
        copy(call, tensor.shape(), &View::of(tensor), &View::of(&output).from(axis, start))?;
    }
    Ok(output.with_variadic_rule(tensors, move |gradient, wanted| {
        let call = Call::new(OP, gradient.gpu());
        let share = |number: usize| {
            shape[axis] = starts[number + 1] - starts[number];
            let corner = [(axis, starts[number])];
            wanted[number].then(|| part(call, gradient, corner, &shape)).transpose()
        };
        (0..wanted.len()).map(share).collect()
    }))
}

/// `input` with its axes in another order: axis `i` of the result is axis `axes[i]` of the input.
/// So `[0, 2, 3, 1]` turns `[N, C, H, W]` into `[N, H, W, C]`.
pub fn permute(input: &Tensor, axes: impl AsRef<[usize]>) -> Result<Tensor> {
    let (call, axes, old) = (Call::new("permute", input.gpu()), axes.as_ref(), input.shape());
    let inverse: Option<Vec<_>> =
        (0..old.len()).map(|axis| axes.iter().position(|&named| named == axis)).collect();
    let Some(inverse) = inverse.filter(|_| axes.len() == old.len()) else {
        return Err(call.bad_argument(format!(
            "axes {axes:?} must name each of the {} axes of input {old:?} once, counting from 0",
            old.len()
        )));
    };
    let shape: Vec<_> = axes.iter().map(|&axis| old[axis]).collect();
    if axes.iter().filter(|&&axis| old[axis] != 1).is_sorted() {
        return unmoved(call, input, &shape);
    }
    let mut view = View::of(input);
    view.steps = axes.iter().map(|&axis| view.steps[axis]).collect();
    Ok(collect(call, input, &view, &shape)?
        .with_rule([Some(input)], |gradient, _| Ok([Some(permute(gradient, inverse)?)])))
}

/// `input` repeated to fill `shape`, by NumPy's rule: the last axes are lined up, and each of the
/// input's must have the same size, or size 1.
pub fn broadcast_to(input: &Tensor, shape: impl AsRef<[usize]>) -> Result<Tensor> {
    const OP: &str = "broadcast_to";
    let (call, shape, old) = (Call::new(OP, input.gpu()), shape.as_ref(), input.shape().to_vec());
    let len = call.element_count(shape)?;
    let fits = old.iter().rev().zip(shape.iter().rev()).all(|(&from, &to)| from == to || from == 1);
    if old.len() > shape.len() || !fits {
        return Err(call.bad_shape(format!(
            "input {old:?} cannot be repeated to fill {shape:?}; counting from the last, each of \
             its axes must have the same size, or size 1"
        )));
    }
    let output = if len == input.len() {
        unmoved(call, &input.detached(), shape)?
    } else {
        let mut view = View::of(input);
        let own = old.iter().zip(&view.steps).map(|(&len, &step)| if len == 1 { 0 } else { step });
        view.steps = std::iter::repeat_n(0, shape.len() - old.len()).chain(own).collect();
        collect(call, input, &view, shape)?
    };
    Ok(output.with_rule([Some(input)], move |gradient, _| {
        Ok([Some(sum_to(Call::new(OP, gradient.gpu()), gradient, &old)?)])
    }))
}

//! Operators that move elements by their positions alone.

use super::expect_axis;
use super::slices::narrow;
use super::strided::{View, Write, collect, prepare_transpose};
use crate::gpu::Call;
use crate::ops::axis::Along;
use crate::ops::elementwise::{copy_into, prepare_join};
use crate::ops::sum_to;
use crate::{Error, Result, Tensor};

/// `input` itself as `shape`, for a call that happens to move nothing.
pub(super) fn unmoved(call: Call<'_>, input: &Tensor, shape: &[usize]) -> Result<Tensor> {
    call.prepare(&Write::Copy.kernel())?;
    input.reshape(shape)
}

/// The call of `op` on the device of `tensors`, of which there must be one.
fn call_on<'a>(op: &'static str, tensors: &[&'a Tensor]) -> Result<Call<'a>> {
    let first = tensors.first().ok_or_else(|| Error::InvalidArgument {
        op,
        message: "there are no tensors; give at least one, which may be empty".into(),
    })?;
    Ok(Call::new(op, first.gpu()))
}

/// `tensors` end to end along `axis`, as in `concat([&a, &b], 1)` or `concat(&levels, 0)`:
/// PyTorch's `cat`.
///
/// There must be at least one, which may be empty. They must agree in type, and in the size of
/// every other axis.
pub fn concat(
    tensors: impl IntoIterator<Item = impl AsRef<Tensor>>,
    axis: usize,
) -> Result<Tensor> {
    let given: Vec<_> = tensors.into_iter().collect();
    let tensors: Vec<&Tensor> = given.iter().map(AsRef::as_ref).collect();
    join(call_on("concat", &tensors)?, tensors, axis)
}

/// `tensors` side by side along a new axis, which is `axis` of the result. There must be at least
/// one, and they must agree in type and shape.
///
#[doc = example!(
    "let x = Tensor::from_slice(&gpu, [2], &[1, 2])?;",
    "let y = Tensor::from_slice(&gpu, [2], &[10, 20])?;",
    "assert_eq!(ops::stack([&x, &y], 1)?.to_vec::<i32>()?, [1, 10, 2, 20]);",
)]
pub fn stack(tensors: impl IntoIterator<Item = impl AsRef<Tensor>>, axis: usize) -> Result<Tensor> {
    let given: Vec<_> = tensors.into_iter().collect();
    let tensors: Vec<&Tensor> = given.iter().map(AsRef::as_ref).collect();
    let (call, old) = (call_on("stack", &tensors)?, tensors[0].shape());
    for (number, tensor) in tensors.iter().enumerate() {
        call.expect(&format!("tensor {number}"), tensor, tensors[0].dtype())?;
        let own = tensor.shape();
        if own != old {
            return Err(call.bad_shape(format!(
                "tensor {number} has shape {own:?}, but must match tensor 0, {old:?}"
            )));
        }
    }
    let Some((before, after)) = old.split_at_checked(axis) else {
        return Err(call.bad_argument(format!(
            "a new axis {axis} does not fit shape {old:?}; it must be at most {}",
            old.len()
        )));
    };
    let shape = [before, &[1], after].concat();
    call.element_count(&shape)?;
    let parts = tensors.iter().map(|tensor| tensor.reshape(&shape)).collect::<Result<Vec<_>>>()?;
    join(call, parts.iter().collect(), axis)
}

fn join(call: Call<'_>, tensors: Vec<&Tensor>, axis: usize) -> Result<Tensor> {
    let (op, first) = (call.op, tensors[0]);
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
        return prepare_join(call).and_then(|()| first.reshape(&shape));
    }
    shape[axis] = starts[tensors.len()];
    let output = call.output(&shape, first.dtype())?;
    let parts = starts.iter().zip(&tensors).map(|(&start, &tensor)| (start, tensor.into()));
    copy_into(call, &output, axis, &parts.collect::<Vec<_>>())?;
    Ok(output.with_variadic_rule(tensors, move |gradient, wanted| {
        let call = Call::new(op, gradient.gpu());
        let part = |number: usize| narrow(call, gradient, axis, starts[number]..starts[number + 1]);
        (0..wanted.len()).map(|number| wanted[number].then(|| part(number)).transpose()).collect()
    }))
}

/// `input` with its axes in another order: axis `i` of the result is axis `axes[i]` of the input.
/// So `[0, 2, 3, 1]` turns `[N, C, H, W]` into `[N, H, W, C]`.
pub fn permute(input: &Tensor, axes: impl AsRef<[usize]>) -> Result<Tensor> {
    transpose(Call::new("permute", input.gpu()), input, axes.as_ref())
}

pub(super) fn transpose(call: Call<'_>, input: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let (op, old) = (call.op, input.shape());
    let inverse = super::inverse_order(call, axes, old)?;
    let shape: Vec<_> = axes.iter().map(|&axis| old[axis]).collect();
    // Axes in their own order move nothing at any size.
    if !axes.is_sorted() {
        prepare_transpose(call)?;
    }
    if axes.iter().filter(|&&axis| old[axis] != 1).is_sorted() {
        return unmoved(call, input, &shape);
    }
    let mut view = View::of(input);
    view.steps = axes.iter().map(|&axis| view.steps[axis]).collect();
    Ok(collect(call, input, &view, &shape)?.with_rule([Some(input)], move |gradient, _| {
        Ok([Some(transpose(Call::new(op, gradient.gpu()), gradient, &inverse)?)])
    }))
}

/// `input` repeated to fill `shape`, by NumPy's rule: the last axes are lined up, and each of the
/// input's must have the same size, or size 1.
pub fn broadcast_to(input: &Tensor, shape: impl AsRef<[usize]>) -> Result<Tensor> {
    broadcast(Call::new("broadcast_to", input.gpu()), input, shape.as_ref())
}

fn broadcast(call: Call<'_>, input: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let (op, old) = (call.op, input.shape().to_vec());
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
        Ok([Some(sum_to(Call::new(op, gradient.gpu()), gradient, &old)?)])
    }))
}

/// `input` repeated as a whole, so many times along each axis. As in PyTorch, the last axes are
/// lined up, and whichever of the shape and `repeats` is shorter gets ones in front.
///
#[doc = example!(
    "let tiled = ops::tile(&Tensor::from_slice(&gpu, [2], &[1, 2])?, [2, 2])?;",
    "assert_eq!(tiled.shape(), [2, 4]);",
    "assert_eq!(tiled.to_vec::<i32>()?, [1, 2, 1, 2, 1, 2, 1, 2]);",
)]
pub fn tile(input: &Tensor, repeats: impl AsRef<[usize]>) -> Result<Tensor> {
    let (call, repeats) = (Call::new("tile", input.gpu()), repeats.as_ref());
    let rank = repeats.len().max(input.shape().len());
    let [mut shape, repeats] =
        [input.shape(), repeats].map(|sizes| [&vec![1; rank - sizes.len()], sizes].concat());
    let whole: Vec<_> =
        shape.iter().zip(&repeats).map(|(&len, &n)| len.saturating_mul(n)).collect();
    if call.element_count(&whole)? == 0 {
        return narrow(call, &input.reshape([input.len()])?, 0, 0..0)?.reshape(whole);
    }
    let mut tiled = unmoved(call, input, &shape)?;
    for (axis, &times) in repeats.iter().enumerate().rev().filter(|&(_, &times)| times != 1) {
        let [outer, len, inner] = Along::of(&shape, axis).dims();
        let blocks = tiled.reshape([outer, 1, len * inner])?;
        shape[axis] = whole[axis];
        tiled = broadcast(call, &blocks, &[outer, times, len * inner])?.reshape(&shape)?;
    }
    Ok(tiled)
}

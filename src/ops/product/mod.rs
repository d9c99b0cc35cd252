//! The matrix product: batched, on operands with any strides, with a fused epilogue.
//!
//! | Device | Kernel | One workgroup computes |
//! |---|---|---|
//! | A GPU | `product/tiled`, through workgroup memory | A square of 128, 64 or 32: the largest that fills the card |
//! | A GPU with cooperative matrices, in `f16` | `product/matrix` | A square of 128 or 64 |
//! | A software driver | `product/direct`, where each invocation has its own sums | 32 rows of 64 columns, or 96 rows on Mesa 26's lavapipe. Rows of even length are fastest |
//!
//! A product is one launch. A long sum with few results is split into parts, within one piece of
//! scratch, and a second launch adds them in a fixed order. A kernel walks two batch axes. Axes
//! that broadcast alike are merged first, and any that are left beyond two take more launches.

mod epilogue;
mod launch;
mod matrix_check;
mod method;
pub(super) mod stack;
mod weight;

use std::sync::atomic::AtomicBool;

use epilogue::Destination;
pub(crate) use epilogue::Epilogue;
use launch::{Factors, join_kernel};
pub(super) use method::multiplies_in_half;
use method::{Method, Sizes};
use stack::{Dimension, Stack, for_each_stack, merged_batch, ordered_output};
pub(crate) use weight::packed_weight;

use super::{Activation, Strided, broadcast_shape};
use crate::gpu::{Call, Kernel};
use crate::{DType, Result, Tensor};

/// The places of the operands in a [`Dimension`]. The bias, the gain and the residual follow.
const A: usize = 0;
const B: usize = 1;
const OUTPUT: usize = 2;
const OPERANDS: usize = 6;

/// Which kernels a device has compiled: by whether they are in `f16`, and then smooth.
#[derive(Default)]
struct Prepared([[AtomicBool; 2]; 2]);

pub(super) fn kernels() -> Vec<Kernel> {
    let of = |activation| {
        Method::all().map(move |method| method.kernel(activation)).chain([join_kernel(activation)])
    };
    of(Activation::Identity).chain(of(Activation::Silu)).collect()
}

/// The untracked products of `a` `[.., M, K]` and `b` `[.., K, N]`, whose batches broadcast.
pub(crate) fn product(
    call: Call<'_>,
    a: &Strided,
    b: &Strided,
    epilogue: Epilogue<'_>,
) -> Result<Tensor> {
    call.expect("a", a.base(), DType::F32)?;
    call.expect("b", b.base(), DType::F32)?;
    let (a_batch, b_batch, matrix) = match (a.shape(), b.shape()) {
        ([a_batch @ .., m, k], [b_batch @ .., other, n]) if k == other => {
            (a_batch, b_batch, [*m, *n])
        }
        (a, b) => {
            return Err(call.bad_shape(format!(
                "a is {a:?} and b is {b:?}, but they must be [.., M, K] and [.., K, N]; \
                 `reshape` a vector to a row or a column"
            )));
        }
    };
    let mut shape = broadcast_shape(call, &[("the batch of a", a_batch), ("that of b", b_batch)])?;
    shape.extend(matrix);
    let Epilogue { bias, gain, residual, .. } = epilogue;
    for (name, view) in [("bias", bias), ("gain", gain), ("residual", residual)] {
        let Some(view) = view else { continue };
        call.expect(name, view.base(), DType::F32)?;
        if !view.broadcasts_to(&shape) {
            return Err(call.bad_shape(format!(
                "{name} {:?} does not broadcast to the product {shape:?}",
                view.shape()
            )));
        }
    }
    let output = ordered_output(call, &shape, epilogue.order)?;
    product_into(call, a, b, epilogue, &output)?;
    Ok(output.base().clone())
}

/// [`product`] of checked operands, into a view of an unfinished tensor, in place of an `order`.
pub(super) fn product_into(
    call: Call<'_>,
    a: &Strided,
    b: &Strided,
    epilogue: Epilogue<'_>,
    output: &Strided,
) -> Result<()> {
    let suited = Method::suited(call)?;
    let flags = &call.gpu.extension::<Prepared>().0[usize::from(multiplies_in_half(call))];
    call.prepare_once(&flags[usize::from(epilogue.activation.is_smooth())], || {
        call.prepare(&join_kernel(epilogue.activation))?;
        // A sum that is split fuses nothing.
        let variants = |method: &Method| {
            [epilogue.activation, Activation::Identity].map(|own| method.kernel(own))
        };
        suited.iter().flat_map(variants).try_for_each(|kernel| call.prepare(&kernel))
    })?;
    multiply(call, &suited, [a, b], epilogue, output)
}

/// Lays the product out as stacks of matrices, and runs each by one of the `suited` methods.
fn multiply(
    call: Call<'_>,
    suited: &[Method],
    [a, b]: [&Strided; 2],
    epilogue: Epilogue<'_>,
    output: &Strided,
) -> Result<()> {
    let Epilogue { scale, bias, gain, residual, activation, .. } = epilogue;
    let shape = output.shape();
    if shape.contains(&0) {
        let inputs = [a, b].into_iter().chain(bias).chain(gain).chain(residual);
        inputs.for_each(|input| output.base().storage().inherit(input.base().storage()));
        return Ok(());
    }

    let [row_axis, column_axis] = [shape.len() - 2, shape.len() - 1];
    let batched = |view: &Strided| view.batched(call, &shape[..row_axis]);
    let whole = |view: Option<&Strided>| view.map(|v| v.broadcast_to(call, shape)).transpose();
    let (a, b, fused) = (batched(a)?, batched(b)?, [whole(bias)?, whole(gain)?, whole(residual)?]);
    let [bias, gain, residual] = fused.each_ref().map(Option::as_ref);
    let views = [Some(&a), Some(&b), Some(output), bias, gain, residual];
    let along = |axis: usize, still: usize| {
        let mut strides = views.map(|view| view.map_or(0, |view| view.strides()[axis]));
        strides[still] = 0;
        Dimension { len: shape[axis], strides }
    };
    let (mut rows, mut columns) = (along(row_axis, B), along(column_axis, A));
    let mut batch = merged_batch(views);
    batch.retain(|&mut outer| !(absorbs(&mut rows, outer, B) || absorbs(&mut columns, outer, A)));

    let depth = a.shape()[column_axis];
    let mut factors = [(A, &a, a.strides()[column_axis]), (B, &b, b.strides()[row_axis])];
    if prefers_transpose(suited[0], rows, columns) {
        (rows, columns) = (columns, rows);
        factors.reverse();
    }
    for_each_stack(batch, |[outer, inner], offsets| {
        let stack = |operand: usize, view, lines: Dimension<OPERANDS>, last| {
            let [outer, inner, lines] = [outer, inner, lines].map(|d| (d.len, d.strides[operand]));
            Stack::new(call, view, offsets[operand], [outer, inner, lines, last])
        };
        let factor = |(operand, view, stride), lines| stack(operand, view, lines, (depth, stride));
        let result = |own: usize, view| stack(own, view, rows, (columns.len, columns.strides[own]));
        let fused = |own: usize| views[own].map(|view| result(own, view)).transpose();
        let fused = [fused(OUTPUT + 1)?, fused(OUTPUT + 2)?, fused(OUTPUT + 3)?];
        let destination = Destination { output: result(OUTPUT, output)?, fused, scale, activation };
        let (a, b) = (factor(factors[0], rows)?, factor(factors[1], columns)?);
        let sizes =
            Sizes { batch: outer.len * inner.len, rows: rows.len, columns: columns.len, depth };
        Factors { a, b, batch: [outer.len, inner.len], sizes }.multiply(call, suited, &destination)
    })
}

/// Makes a batch axis along which the `other` factor is repeated part of `lines`, if it can.
fn absorbs(lines: &mut Dimension<OPERANDS>, outer: Dimension<OPERANDS>, other: usize) -> bool {
    let joined = match lines.len {
        1 => Some(outer).filter(|outer| outer.strides[other] == 0),
        _ => lines.within(outer),
    };
    joined.map(|joined| *lines = joined).is_some()
}

/// Whether to swap the factors, and so compute the transpose into a transposed output.
fn prefers_transpose(
    method: Method,
    rows: Dimension<OPERANDS>,
    columns: Dimension<OPERANDS>,
) -> bool {
    let area = |rows, columns| method.padded_area(Sizes { batch: 1, rows, columns, depth: 1 });
    match method {
        Method::Direct { .. } => area(columns.len, rows.len) < area(rows.len, columns.len),
        // Neighbouring invocations store neighbouring columns.
        _ => rows.strides[OUTPUT] == 1,
    }
}

//! Picking positions of one axis by a tensor of indices.

use super::expect_axis;
use super::lines::{EACH, Lines};
use super::locate::Addressing;
use super::scatter::{Combine, Targets};
use crate::gpu::{Axis, Call, Cost, Kernel, Storage, kernel};
use crate::{Result, Tensor};

pub(super) fn gather_kernel() -> Kernel {
    kernel!("index/gather").with("each", EACH)
}

/// `shape` as `[outer, len, inner]` around `axis`.
pub(in crate::ops) fn around(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

/// The `rows` of `input` `[outer, len, inner]`, which must all be below `len`, as
/// `[outer, rows, inner]`. The caller has checked that a tensor may be that large.
pub(super) fn take_rows(
    call: Call<'_>,
    input: &Storage,
    dims @ [outer, len, inner]: [usize; 3],
    rows: &Storage,
) -> Result<Storage> {
    let lines = Lines([outer, rows.words(), inner]);
    let output = call.scratch(lines.0.iter().product())?;
    let each = outer.max(inner).min(EACH) as u64;
    (lines.job(call, gather_kernel(), Axis::summed("sources", len)))
        .read("input", input, dims, |[outer, _, inner, sources]| [outer, sources, inner])
        .read("rows", rows, [rows.words()], |[_, places, ..]| [places])
        .write("output", &output, lines.0, |[outer, places, inner, _]| [outer, places, inner])
        .run(|tile| Cost::flat(lines.invocations(tile), 64, 2 * each + 3, each + 1))?;
    Ok(output)
}

fn gather_by(input: &Tensor, axis: usize, indices: &Tensor, from_the_end: bool) -> Result<Tensor> {
    const OP: &str = "gather";
    let (call, old) = (Call::new(OP, input.gpu()), input.shape().to_vec());
    expect_axis(call, input, axis)?;
    let shape = [&old[..axis], indices.shape(), &old[axis + 1..]].concat();
    call.element_count(&shape)?;
    let axes = axis..axis + 1;
    let addressing = Addressing { shape: &old, axes, strides: &[1], counted: &[], from_the_end };
    let (rows, dims) = (addressing.locate(call, indices, indices.len())?, around(&old, axis));
    let output = take_rows(call, input.storage(), dims, &rows)?;
    let output = Tensor::over(call.gpu, &shape, input.dtype(), output);
    Ok(output.with_rule([Some(input)], move |gradient, _| {
        let call = Call::new(OP, gradient.gpu());
        let sums = call.filled(&old, 0.0f32)?;
        Targets::sorted(call, &rows)?.scatter(call, gradient, Combine::Add, &sums, dims)?;
        Ok([Some(sums)])
    }))
}

/// The positions of one axis of `input` that the `i32` `indices` name, in their order. The axis
/// gives way to those of `indices`: `[N, 4]` and `[K]` at axis 0 give `[K, 4]`.
///
/// An index that is negative or past the end gives [`InvalidData`](crate::Error::InvalidData)
/// when the result is read. Indices may repeat, and their gradients are then added in order.
pub fn gather(input: &Tensor, axis: usize, indices: &Tensor) -> Result<Tensor> {
    gather_by(input, axis, indices, false)
}

/// As [`gather`], where a negative index counts from the end.
#[cfg(feature = "onnx")]
pub(crate) fn gather_signed(input: &Tensor, axis: usize, indices: &Tensor) -> Result<Tensor> {
    gather_by(input, axis, indices, true)
}

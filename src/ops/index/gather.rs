//! Reading elements by a tensor of indices.

use super::lines::{EACH, Lines};
use super::{Indices, Selection};
use crate::gpu::{Axis, Call, Cost, Kernel, Storage};
use crate::{Result, Tensor};

pub(super) fn gather_kernel() -> Kernel {
    Kernel::new("index/gather").with("each", EACH)
}

/// The `rows` of `input` `[outer, len, inner]`, which must all be below `len`, as
/// `[outer, rows, inner]`. The caller has checked that a tensor may be that large.
pub(super) fn take_rows(
    call: Call<'_>,
    input: &Storage,
    dims @ [outer, len, inner]: [usize; 3],
    rows: &Storage,
) -> Result<Storage> {
    let lines = Lines::new(call, [outer, rows.words(), inner]);
    let output = call.scratch(lines.dims.iter().product())?;
    let each = outer.max(inner).min(EACH) as u64;
    (lines.job(call, gather_kernel(), Axis::summed("sources", len)))
        .read("input", input, dims, |[outer, _, inner, sources]| [outer, sources, inner])
        .read("rows", rows, [rows.words()], |[_, places, ..]| [places])
        .write("output", &output, lines.dims, |[outer, places, inner, _]| [outer, places, inner])
        .run(|tile| Cost::flat(lines.invocations(tile), 64, 2 * each + 3, each + 1))?;
    Ok(output)
}

/// The positions of one axis of `input` that the `i32` `indices` name, in their order: PyTorch's
/// `index_select`.
///
/// `indices` may have any shape, which takes the place of the axis. So `[2, 9, 4]` and `[5, 3]` at
/// axis 1 give `[2, 5, 3, 4]`.
///
/// An index that is negative or past the end gives [`InvalidData`](crate::Error::InvalidData) when
/// the result is read. Indices may repeat, and their gradients are then added in a fixed order.
///
/// Every gather needs 4 bytes of scratch for each index, and about 25 in the backward pass.
pub fn gather(input: &Tensor, axis: usize, indices: &Tensor) -> Result<Tensor> {
    let call = Call::new("gather", input.gpu());
    Selection::of_positions(call, input, axis, Indices::from(indices))?.gather(call, input)
}

/// For each of the `i32` `indices`, the element of `input` at that position of `axis`, and at the
/// index's own position in the other axes: PyTorch's `gather`. The result has the shape of
/// `indices`, which has as many axes as `input` and is no longer in any but `axis`.
///
/// Indices are checked, and may repeat, as in [`gather`].
///
#[doc = example!(
    "let scores = Tensor::from_slice(&gpu, [2, 3], &[1, 2, 3, 4, 5, 6])?;",
    "let labels = Tensor::from_slice(&gpu, [2, 1], &[2, 0])?;",
    "assert_eq!(ops::gather_along(&scores, 1, &labels)?.to_vec::<i32>()?, [3, 4]);",
)]
pub fn gather_along(input: &Tensor, axis: usize, indices: &Tensor) -> Result<Tensor> {
    let call = Call::new("gather_along", input.gpu());
    Selection::of_elements(call, input, axis, Indices::from(indices))?.gather(call, input)
}

/// For each row of the `i32` `indices` `[.., D]`, what `input` has at those coordinates of its
/// first `D` axes. So `[N, C, H, W]` and `[K, 2]` give `[K, H, W]`.
///
/// The first `batch_axes` axes of the two go together, and coordinates count from the next: with
/// 1, `[N, A, 4]` and `[N, K, 1]` give `[N, K, 4]`. Indices are checked, and may repeat, as in
/// [`gather`].
///
#[doc = example!(
    "let x = Tensor::from_slice(&gpu, [2, 2], &[0, 7, 9, 0])?;",
    "assert_eq!(ops::gather_nd(&x, &ops::nonzero(&x)?, 0)?.to_vec::<i32>()?, [7, 9]);",
)]
pub fn gather_nd(input: &Tensor, indices: &Tensor, batch_axes: usize) -> Result<Tensor> {
    let call = Call::new("gather_nd", input.gpu());
    Selection::of_tuples(call, input, Indices::from(indices), batch_axes)?.gather(call, input)
}

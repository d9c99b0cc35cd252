//! Padding.

use super::pick::pick_along;
use super::strided::{View, copy};
use super::{AxisSlice, strided_slice};
use crate::gpu::Call;
use crate::ops::elementwise::number_bits;
use crate::ops::generate::tabulate;
use crate::{DType, Result, Tensor};

/// What [`pad`] puts beyond the ends of an axis. The examples pad `1 2 3` by two on each side.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum PadMode {
    /// This number, which must fit the tensor's type: `0 0 1 2 3 0 0`.
    Constant(f64),
    /// Mirror images, which share their end elements: `3 2 1 2 3 2 1`.
    Reflect,
    /// The nearest element: `1 1 1 2 3 3 3`.
    Replicate,
    /// The other end: `2 3 1 2 3 1 2`.
    Circular,
}

impl PadMode {
    /// The position in `0..len` that shows at `position`.
    fn source(self, position: i64, len: i64) -> i64 {
        match self {
            Self::Circular => position.rem_euclid(len),
            Self::Reflect if len > 1 => {
                len - 1 - (position.rem_euclid(2 * len - 2) - len + 1).abs()
            }
            _ => position.clamp(0, len - 1),
        }
    }
}

/// `input` with its last axes padded, each by a pair of `amounts`: before it and after it.
///
/// The pairs are in the order of the axes, so an image takes `[[top, bottom], [left, right]]`,
/// where PyTorch has `(left, right, top, bottom)`. An amount may be longer than its axis.
///
#[doc = example!(
    "let row = Tensor::from_slice(&gpu, [1, 3], &[1, 2, 3])?;",
    "let padded = ops::pad(&row, [[2, 1]], ops::PadMode::Reflect)?;",
    "assert_eq!(padded.to_vec::<i32>()?, [3, 2, 1, 2, 3, 2]);",
)]
pub fn pad(input: &Tensor, amounts: impl AsRef<[[usize; 2]]>, mode: PadMode) -> Result<Tensor> {
    let (call, amounts, old) = (Call::new("pad", input.gpu()), amounts.as_ref(), input.shape());
    let Some(unpadded) = old.len().checked_sub(amounts.len()) else {
        return Err(call.bad_shape(format!(
            "amounts {amounts:?} are for {} axes, but input {old:?} has only {}",
            amounts.len(),
            old.len()
        )));
    };
    let signed = amounts.iter().map(|pair| pair.map(|n| i64::try_from(n).unwrap_or(i64::MAX)));
    pad_or_cut(call, input, std::iter::repeat_n([0; 2], unpadded).chain(signed).collect(), mode)
}

/// As [`pad`], with a pair for every axis. Negative amounts cut, and do so first.
pub(crate) fn pad_or_cut(
    call: Call<'_>,
    input: &Tensor,
    amounts: Vec<[i64; 2]>,
    mode: PadMode,
) -> Result<Tensor> {
    let (op, old) = (call.op, input.shape());
    let constant = match mode {
        PadMode::Constant(value) => Some(number_bits(call, "the constant", value, input.dtype())?),
        _ => None,
    };
    let (mut shape, mut kept) = (Vec::new(), Vec::new());
    for (axis, &[before, after]) in amounts.iter().enumerate() {
        let [len, before, after] = [old[axis] as i128, before.into(), after.into()];
        let (padded, left) = (len + before + after, (len + before.min(0) + after.min(0)).max(0));
        if padded < 0 || (left == 0 && padded > 0 && constant.is_none()) {
            return Err(call.bad_shape(format!(
                "axis {axis} of input {old:?} has too few elements to pad by {before} and {after} \
                 as {mode:?}"
            )));
        }
        shape.push(usize::try_from(padded).unwrap_or(usize::MAX));
        let start = if left > 0 { -before.min(0) as usize } else { 0 };
        kept.push(AxisSlice { start, step: 1, len: left as usize });
    }
    let is_empty = call.element_count(&shape)? == 0;
    if amounts.as_flattened().iter().all(|&amount| amount <= 0) {
        return strided_slice(call, input, kept);
    }
    let before = |axis: usize| amounts[axis][0].clamp(0, shape[axis] as i64);
    if constant.is_none() {
        if is_empty {
            // The same kernel, with no table for an axis that may be huge.
            let nothing = tabulate(call, 0, DType::I32, |_| 0)?;
            return pick_along(call, input, old.len() - 1, nothing)?.reshape(shape);
        }
        // The budget refuses a huge result before any work is done for it.
        drop(call.output(&shape, input.dtype())?);
        // Those that shrink go first, so no step is larger than both the input and the result.
        let mut axes: Vec<_> = (0..old.len()).filter(|&axis| amounts[axis] != [0, 0]).collect();
        axes.sort_by_key(|&axis| shape[axis] > old[axis]);
        return axes.into_iter().try_fold(input.clone(), |so_far, axis| {
            let AxisSlice { start, len, .. } = kept[axis];
            let source = |at| start as i64 + mode.source(at as i64 - before(axis), len as i64);
            pick_along(
                call,
                &so_far,
                axis,
                tabulate(call, shape[axis], DType::I32, |at| source(at) as u32)?,
            )
        });
    }
    let output = call.output(&shape, input.dtype())?;
    call.fill(output.storage(), constant.unwrap_or(0))?;
    let (mut from, mut to) = (View::of(input), View::of(&output));
    for (axis, part) in kept.iter().enumerate() {
        (from, to) =
            (from.starting_at(axis, part.start), to.starting_at(axis, before(axis) as usize));
    }
    copy(call, &kept.iter().map(|part| part.len).collect::<Vec<_>>(), &from, &to)?;
    Ok(output.with_rule([Some(input)], move |gradient, _| {
        let (call, zeros) = (Call::new(op, gradient.gpu()), PadMode::Constant(0.0));
        let opposite = amounts.iter().map(|pair| pair.map(i64::saturating_neg)).collect();
        Ok([Some(pad_or_cut(call, gradient, opposite, zeros)?)])
    }))
}

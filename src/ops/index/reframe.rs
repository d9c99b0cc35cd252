//! Strided slices, tiling and padding, as ONNX has them. They have no gradients.

use super::gather::around;
use super::pick::pick;
use super::strided::{View, collect, copy};
use crate::gpu::Call;
use crate::tensor::zeroed;
use crate::{Result, Tensor};

/// `len` positions of an axis, `step` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stride {
    pub start: usize,
    pub step: i64,
    pub len: usize,
}

/// What lies beyond the ends of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Border {
    /// An element with these bits.
    Constant(u32),
    /// Mirror images, which share their end elements.
    Reflect,
    Edge,
    Wrap,
}

fn expect_one_each(call: Call<'_>, input: &Tensor, what: &str, count: usize) -> Result<()> {
    let shape = input.shape();
    if count != shape.len() {
        return Err(call.bad_shape(format!(
            "there are {what} for {count} axes, but input {shape:?} has {}",
            shape.len()
        )));
    }
    Ok(())
}

/// The elements of `input` on one stride of each axis.
pub(crate) fn strided_slice(input: &Tensor, strides: &[Stride]) -> Result<Tensor> {
    let (call, old) = (Call::new("slice", input.gpu()), input.shape());
    expect_one_each(call, input, "ranges", strides.len())?;
    let mut view = View::of(input);
    for (axis, &Stride { start, step, len }) in strides.iter().enumerate() {
        let last = (start as i128).saturating_add(i128::from(step) * (len as i128 - 1));
        if len > 0 && (start >= old[axis] || !(0..old[axis] as i128).contains(&last)) {
            return Err(call.bad_shape(format!(
                "{len} positions from {start}, {step} apart, leave axis {axis} of input {old:?}"
            )));
        }
        view = view.from(axis, if len > 0 { start } else { 0 });
        view.steps[axis] *= if len > 1 { step } else { 1 };
    }
    let shape: Vec<_> = strides.iter().map(|stride| stride.len).collect();
    if shape == old && view.steps == View::of(input).steps {
        return Ok(input.detached());
    }
    collect(call, input, &view, &shape)
}

/// `input` repeated as a whole along each axis.
pub(crate) fn tile(input: &Tensor, repeats: &[usize]) -> Result<Tensor> {
    let (call, mut shape) = (Call::new("tile", input.gpu()), input.shape().to_vec());
    expect_one_each(call, input, "repeats", repeats.len())?;
    let whole: Vec<_> = shape.iter().zip(repeats).map(|(&len, &n)| len.saturating_mul(n)).collect();
    if call.element_count(&whole)? == 0 {
        return collect(call, input, &View::of(input), &whole);
    }
    let mut tiled = input.detached();
    for (axis, &times) in repeats.iter().enumerate().rev().filter(|&(_, &times)| times != 1) {
        let [outer, len, inner] = around(&shape, axis);
        let steps = vec![(len * inner) as i64, 0, 1];
        let view = View { storage: tiled.storage(), origin: 0, steps };
        shape[axis] = whole[axis];
        tiled = collect(call, input, &view, &[outer, times, len * inner])?.reshape(&shape)?;
    }
    Ok(tiled)
}

impl Border {
    /// The position in `0..len` that shows at `position`.
    fn source(self, position: i64, len: i64) -> i64 {
        match self {
            Self::Wrap => position.rem_euclid(len),
            Self::Reflect if len > 1 => {
                len - 1 - (position.rem_euclid(2 * len - 2) - len + 1).abs()
            }
            _ => position.clamp(0, len - 1),
        }
    }
}

/// `input` with this many positions before and after each axis. Negative amounts cut, and do so
/// first.
pub(crate) fn pad(input: &Tensor, amounts: &[[i64; 2]], border: Border) -> Result<Tensor> {
    let (call, old) = (Call::new("pad", input.gpu()), input.shape());
    expect_one_each(call, input, "pads", amounts.len())?;
    let (mut shape, mut kept) = (Vec::new(), Vec::new());
    for (axis, &[before, after]) in amounts.iter().enumerate() {
        let [len, before, after] = [old[axis] as i128, before.into(), after.into()];
        let (padded, left) = (len + before + after, (len + before.min(0) + after.min(0)).max(0));
        if padded < 0 || (left == 0 && padded > 0 && !matches!(border, Border::Constant(_))) {
            return Err(call.bad_shape(format!(
                "pads {before} and {after} leave too little of axis {axis} of input {old:?}"
            )));
        }
        shape.push(usize::try_from(padded).unwrap_or(usize::MAX));
        let start = if left > 0 { -before.min(0) as usize } else { 0 };
        kept.push(Stride { start, step: 1, len: left as usize });
    }
    let is_empty = call.element_count(&shape)? == 0;
    if amounts.as_flattened().iter().all(|&amount| amount <= 0) {
        return strided_slice(input, &kept);
    }
    let before = |axis: usize| amounts[axis][0].clamp(0, shape[axis] as i64);
    let bits = match border {
        Border::Constant(bits) => bits,
        _ if is_empty => 0,
        _ => {
            let mut axes = Vec::new();
            for axis in (0..old.len()).filter(|&axis| amounts[axis] != [0, 0]) {
                let Stride { start, len, .. } = kept[axis];
                let mut sources: Vec<u32> = zeroed(call.op, shape[axis])?;
                for (source, position) in sources.iter_mut().zip(-before(axis)..) {
                    *source = (start as i64 + border.source(position, len as i64)) as u32;
                }
                axes.push((axis, sources));
            }
            return pick(call, input, axes);
        }
    };
    let output = call.output(&shape, input.dtype())?;
    call.fill(output.storage(), bits)?;
    let (mut from, mut to) = (View::of(input), View::of(&output));
    for (axis, stride) in kept.iter().enumerate() {
        (from, to) = (from.from(axis, stride.start), to.from(axis, before(axis) as usize));
    }
    copy(call, &kept.iter().map(|stride| stride.len).collect::<Vec<_>>(), &from, &to)?;
    Ok(output)
}

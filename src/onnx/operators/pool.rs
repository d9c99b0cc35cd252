//! Pools over any number of axes, as passes of the 2-D ones.

use std::mem::take;

use super::prelude::*;
use super::window::{Side, Window};
use crate::DType;
use crate::ops::reduce::Reduce;
use crate::ops::{PadMode, Pool2d};

pub(super) const OPERATORS: &[Entry] = &[
    ("MaxPool", 1..=1, max_pool),
    ("AveragePool", 1..=1, average_pool),
    ("GlobalMaxPool", 1..=1, |_| Ok(global(Reduce::Max))),
    ("GlobalAveragePool", 1..=1, |_| Ok(global(Reduce::Mean))),
];

struct Pool {
    window: Window,
    kernel: Vec<usize>,
    ceil_mode: bool,
}

impl Pool {
    fn read(node: &mut Node) -> Result<Self> {
        let window = Window::read(node)?;
        let kernel = window.kernel.clone().ok_or_else(|| node.missing("kernel_shape"))?;
        Ok(Self { window, kernel, ceil_mode: node.flag("ceil_mode", false)? })
    }

    /// The windows along each side, with no more padding after it than they reach.
    fn resolve(&self, call: Call<'_>, input: &Tensor) -> Result<Vec<Side>> {
        let sides = self.window.resolve(call, sides(call, input)?, &self.kernel)?;
        let is_dilated = sides.iter().any(|side| side.dilation > 1);
        let trimmed = |side: Side| {
            let Side { input: size, stride, before, after, .. } = side;
            // A last window may hang over the end, as long as it does not start in the padding.
            let (slack, end) =
                (if self.ceil_mode { stride - 1 } else { 0 }, before.saturating_add(size));
            let mut positions = Side { after: after.saturating_add(slack), ..side }.positions();
            if self.ceil_mode && positions.saturating_sub(1) * stride >= end {
                positions = positions.saturating_sub(1);
            }
            if positions == 0 {
                return Err(call.bad_shape(format!(
                    "input {:?} with its padding is too small for kernel {:?}",
                    input.shape(),
                    self.kernel
                )));
            }
            let reached = ((positions - 1) * stride + side.reach()).saturating_sub(end);
            // PyTorch's average, which has no dilations, does not count that overhang as padding.
            // The standard's test of a dilated average does.
            Ok(Side { after: if is_dilated { reached } else { after.min(reached) }, ..side })
        };
        sides.into_iter().map(trimmed).collect()
    }

    /// Runs `pool` on the last two sides, and then on each one before. In that order, the first of
    /// equal maxima in row-major order wins.
    fn in_passes(
        &self,
        input: &Tensor,
        sides: &[Side],
        mut pool: impl FnMut(&Tensor, Pool2d) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let (mut shape, mut pooled) = (input.shape().to_vec(), input.clone());
        let mut end = sides.len();
        while end > 0 {
            // The pass pools `start..end`. A lone side has all that follows it as its columns.
            let start = end - if end == sides.len() { end.min(2) } else { 1 };
            let (y, x) =
                (sides[start], sides[start + 1..end].first().copied().unwrap_or(Side::FLAT));
            let options = Pool2d::new([y.kernel, x.kernel])
                .stride([y.stride, x.stride])
                .dilation([y.dilation, x.dilation])
                .padding([y.before, x.before, y.after, x.after])
                .ceil_mode(self.ceil_mode);
            let (planes, rest) = shape.split_at(2 + start);
            let [channels, columns] =
                [&planes[1..], &rest[1..]].map(|sizes| sizes.iter().product());
            pooled = pool(&pooled.reshape([planes[0], channels, rest[0], columns])?, options)?;
            shape[2 + start..2 + end].copy_from_slice(&pooled.shape()[2..2 + end - start]);
            end = start;
        }
        pooled.reshape(shape)
    }
}

fn sides<'a>(call: Call<'_>, input: &'a Tensor) -> Result<&'a [usize]> {
    match input.shape() {
        [_, _, sides @ ..] if !sides.is_empty() && !sides.contains(&0) => Ok(sides),
        shape => Err(call.bad_shape(format!(
            "input has shape {shape:?}, but must be [N, C] and then sides of at least 1"
        ))),
    }
}

/// The position of each element of `input`. The planes follow each other in either order.
fn positions(input: &Tensor, is_column_major: bool) -> Result<Tensor> {
    let shape = input.shape();
    if input.is_empty() {
        return Tensor::full(input.gpu(), shape, 0);
    }
    let mut positions = Tensor::full(input.gpu(), [], 0)?;
    for (axis, &len) in shape.iter().enumerate() {
        let faster =
            if is_column_major && axis >= 2 { &shape[2..axis] } else { &shape[axis + 1..] };
        let step = faster.iter().product::<usize>() as f64;
        let along = ops::arange(input.gpu(), 0, len as f64 * step, step, DType::I32)?;
        positions = positions.unsqueeze(-1)?.add(&along)?;
    }
    Ok(positions)
}

fn max_pool(node: &mut Node) -> Result<Operator> {
    let (pool, wants_indices) = (Pool::read(node)?, node.wants(1));
    let is_column_major = node.flag("storage_order", false)?;
    Ok(Operator::multiple(2, move |inputs| {
        let (data, mut input) = (inputs.value(0)?, inputs.tensor(0)?);
        let (sides, dtype) = (pool.resolve(inputs.call, &input)?, input.dtype());
        // The standard's only integers here are bytes, which f32 holds exactly.
        if matches!(data.element_type(), ElementType::I8 | ElementType::U8) {
            input = input.cast(DType::F32)?;
        }
        if !wants_indices {
            let maxima = pool.in_passes(&input, &sides, ops::max_pool2d)?.cast(dtype)?;
            return Ok(vec![
                data.like(maxima),
                Value::of_integers(ElementType::I64, &[0], Vec::new()),
            ]);
        }
        let mut origins = positions(&input, is_column_major)?;
        let maxima = pool.in_passes(&input, &sides, |planes, options| {
            let (maxima, indices) = ops::max_pool2d_with_indices(planes, options)?;
            let candidates = origins.reshape(planes.shape())?.flatten(2)?;
            origins = ops::gather_along(&candidates, 2, &indices.flatten(2)?)?;
            Ok(maxima)
        })?;
        let indices = Value::on_device(ElementType::I64, origins.reshape(maxima.shape())?);
        Ok(vec![data.like(maxima.cast(dtype)?), indices])
    }))
}

fn average_pool(node: &mut Node) -> Result<Operator> {
    let (pool, counts_padding) = (Pool::read(node)?, node.flag("count_include_pad", false)?);
    Ok(Operator::single(move |inputs| {
        let mut input = inputs.tensor(0)?;
        let mut sides = pool.resolve(inputs.call, &input)?;
        // A window of padding alone then has a mean of 0, but the library's pools refuse one.
        let may_miss = |s: &Side| s.before.max(s.after) >= s.reach() || s.dilation > s.input;
        if counts_padding && sides.iter().any(may_miss) {
            let amounts =
                sides.iter_mut().map(|side| [&mut side.before, &mut side.after].map(take));
            input = ops::pad(&input, amounts.collect::<Vec<_>>(), PadMode::Constant(0.0))?;
        }
        let means = pool.in_passes(&input, &sides, |planes, options| {
            ops::avg_pool2d(planes, options.count_include_pad(counts_padding))
        })?;
        Ok(inputs.value(0)?.like(means))
    }))
}

fn global(reduce: Reduce) -> Operator {
    Operator::single(move |inputs| {
        let (call, input) = (inputs.call, inputs.tensor(0)?);
        call.expect("input", &input, DType::F32)?;
        let (rank, mut shape) = (2 + sides(call, &input)?.len(), input.shape().to_vec());
        shape[2..].fill(1);
        let pooled = reduce.apply(call.op, &input, &(2..rank).collect::<Vec<_>>())?;
        Ok(inputs.value(0)?.like(pooled.reshape(shape)?))
    })
}

//! Attention as matrix products, on one block of its scores at a time: the backward pass, and the
//! forward pass of very wide heads.
//!
//! A block has some rows of some heads, with all the keys that they see. So it is normalised by
//! itself, and the forward pass need keep nothing.

use std::ops::Range;

use super::method::HALF_UNIT;
use super::problem::{EmptyRows, Problem};
use crate::gpu::{Axis, Call, Cost, Kernel, Span, fill_kernel};
use crate::ops::axis::{Along, Mapping, Reduction};
use crate::ops::elementwise::{Binary, aligned_size};
use crate::ops::matmul::summed_product;
use crate::ops::product::stack::{Stack, for_each_stack, merged_batch};
use crate::ops::product::{multiplies_in_half, product_into};
use crate::ops::softmax::Normalizer;
use crate::ops::{Epilogue, Strided, product, sum_to};
use crate::{DType, Result, Tensor};

fn hide_kernel() -> Kernel {
    Kernel::new("attention/hide")
}

fn weights_kernel() -> Kernel {
    EmptyRows::named_in(Kernel::new("attention/weights"))
}

pub(super) fn kernels() -> [Kernel; 2] {
    [hide_kernel(), weights_kernel()]
}

/// A part of the scores.
struct Block {
    batch: Vec<Range<usize>>,
    rows: Range<usize>,
    keys: Range<usize>,
}

/// What the last two axes of an operand count. `None` is a head's width, which is never cut.
type Axes<'a> = [Option<&'a Range<usize>>; 2];

impl Block {
    /// Blocks that cover `problem`, of which three at once fit in a call's scratch.
    fn all(call: Call<'_>, problem: &Problem) -> impl Iterator<Item = Self> {
        let lens = &problem.query.shape()[..=problem.row_axis()];
        // A row of the scaled query may be longer than one of scores.
        let widest = problem.keys().max(problem.depth()).max(1);
        let mut room = (call.gpu.policy().scratch_bytes / 16) as usize / widest;
        let mut sides = vec![1; lens.len()];
        for (side, &len) in sides.iter_mut().zip(lens).rev() {
            *side = room.min(len).max(1);
            room /= *side;
        }
        let count = lens.iter().zip(&sides).map(|(len, &side)| len.div_ceil(side)).product();
        (0..count).map(move |mut index: usize| {
            let range = |(&len, &side): (&usize, &usize)| {
                let start = index % len.div_ceil(side) * side;
                index /= len.div_ceil(side);
                start..len.min(start + side)
            };
            let mut batch: Vec<_> = lens.iter().zip(&sides).map(range).collect();
            let rows = batch.pop().unwrap_or_default();
            let keys = if problem.causal { problem.keys().min(rows.end) } else { problem.keys() };
            Self { batch, rows, keys: 0..keys }
        })
    }

    /// The axes of the query, the key, the value and the mask.
    fn axes(&self) -> [Axes<'_>; 4] {
        let [rows, keys] = [Some(&self.rows), Some(&self.keys)];
        [[rows, None], [keys, None], [keys, None], [rows, keys]]
    }

    /// This block's part of `view`, which may have one element along any axis.
    fn part(&self, call: Call<'_>, view: &Strided, axes: Axes<'_>) -> Result<Strided> {
        let mut ranges = self.batch.iter().map(Some).chain(axes).enumerate();
        ranges.try_fold(view.clone(), |view, (axis, range)| match range {
            Some(range) if view.shape()[axis] != 1 => view.slice(call, axis, range.clone()),
            _ => Ok(view),
        })
    }

    fn of(&self, call: Call<'_>, problem: &Problem) -> Result<Problem> {
        let [query, key, value, mask] = self.axes();
        Ok(Problem {
            query: self.part(call, &problem.query, query)?,
            key: self.part(call, &problem.key, key)?,
            value: self.part(call, &problem.value, value)?,
            mask: problem.mask.as_ref().map(|own| self.part(call, own, mask)).transpose()?,
            ..*problem
        })
    }
}

/// Fills `output`, a view of an unfinished tensor.
pub(super) fn forward(call: Call<'_>, problem: &Problem, output: &Strided) -> Result<()> {
    Block::all(call, problem).try_for_each(|block| {
        let own = block.of(call, problem)?;
        let (scale, weights) = as_factor(call, &weights(call, &own, block.rows.start)?)?;
        let output = block.part(call, output, [Some(&block.rows), None])?;
        product_into(call, &weights, &own.value, Epilogue { scale, ..Epilogue::default() }, &output)
    })
}

/// The `wanted` gradients of the query, the key, the value and the mask, which are whole tensors.
pub(super) fn backward(
    call: Call<'_>,
    problem: &Problem,
    gradient: &Tensor,
    wanted: [bool; 4],
) -> Result<[Option<Tensor>; 4]> {
    call.prepare(&fill_kernel())?;
    Strided::prepare_add_in_place(call)?;
    let rank = gradient.shape().len();
    let mut totals = [None, None, None, None];
    for ((total, operand), is_wanted) in totals.iter_mut().zip(problem.operands()).zip(wanted) {
        *total = operand.filter(|_| is_wanted).map(|operand| Total::new(operand.base(), rank));
    }
    let has_scores = !gradient.is_empty() && problem.keys() > 0;
    for block in has_scores.then(|| Block::all(call, problem)).into_iter().flatten() {
        let own = block.of(call, problem)?;
        let gradient = block.part(call, &gradient.into(), [Some(&block.rows), None])?;
        let weights = weights(call, &own, block.rows.start)?;
        let [query, key, value, mask] = &mut totals;
        let [query_axes, key_axes, value_axes, mask_axes] = block.axes();
        let add_product = |total: &mut Option<Total>, axes, scale, left: &Strided, right| {
            let compute = |shape: &[usize]| summed_product(call, scale, left, right, shape);
            total.as_mut().map_or(Ok(()), |total| total.add(call, &block, axes, compute))
        };
        if value.is_some() {
            let (scale, weights) = as_factor(call, &weights)?;
            add_product(value, value_axes, scale, &weights.transposed(), &gradient)?;
        }
        if query.is_none() && key.is_none() && mask.is_none() {
            continue;
        }
        let of_scores = score_gradients(call, weights, &gradient, &own.value)?;
        let view = Strided::from(&of_scores);
        add_product(query, query_axes, own.scale, &view, &own.key)?;
        add_product(key, key_axes, own.scale, &view.transposed(), &own.query)?;
        if let Some(mask) = mask {
            mask.add(call, &block, mask_axes, |shape| sum_to(call, &of_scores, shape))?;
        }
    }
    let [query, key, value, mask] = totals.map(|total| {
        let result = total.map(|total| total.finish(call)).transpose()?;
        result.iter().for_each(|result| {
            problem.pass_faults_to(result);
            result.storage().inherit(gradient.storage());
        });
        Ok(result)
    });
    Ok([query?, key?, value?, mask?])
}

/// The gradient of one operand, over the blocks so far.
struct Total {
    shape: Vec<usize>,
    /// The same with as many axes as the scores.
    aligned: Vec<usize>,
    sum: Option<Tensor>,
}

impl Total {
    fn new(operand: &Tensor, rank: usize) -> Self {
        let aligned = (0..rank).map(|axis| aligned_size(operand.shape(), axis, rank)).collect();
        Self { shape: operand.shape().to_vec(), aligned, sum: None }
    }

    /// Adds what `compute` makes in the shape of `block`'s part.
    fn add(
        &mut self,
        call: Call<'_>,
        block: &Block,
        axes: Axes<'_>,
        compute: impl FnOnce(&[usize]) -> Result<Tensor>,
    ) -> Result<()> {
        let ranges = block.batch.iter().map(Some).chain(axes);
        let len = |(&len, range): (&usize, Option<&Range<usize>>)| {
            range.map_or(len, |range| range.len().min(len))
        };
        let shape: Vec<_> = self.aligned.iter().zip(ranges).map(len).collect();
        let addend = compute(&shape)?;
        if self.sum.is_none() && shape == self.aligned {
            self.sum = Some(addend);
            return Ok(());
        }
        let sum = self.sum.take().map_or_else(|| call.filled(&self.aligned, 0.0f32), Ok)?;
        block.part(call, &Strided::from(&*self.sum.insert(sum)), axes)?.add_in_place(call, &addend)
    }

    fn finish(self, call: Call<'_>) -> Result<Tensor> {
        self.sum.map_or_else(|| call.filled(&self.shape, 0.0f32), |sum| sum.reshape(&self.shape))
    }
}

/// As in the fused kernels, a scale that shrinks comes first, so that no product overflows sooner.
/// In `f16` none can, and the scaled query could underflow.
fn scales_first(call: Call<'_>, problem: &Problem) -> bool {
    problem.scale.abs() < 1.0 && !multiplies_in_half(call)
}

/// The softmax of a block's scores, whose row 0 is the query `first_row`.
fn weights(call: Call<'_>, block: &Problem, first_row: usize) -> Result<Tensor> {
    let (query, scale) = if scales_first(call, block) {
        let whole = block.query.to_tensor(call)?.detached();
        (Strided::from(&Binary::Mul.apply(call.op, &whole, block.scale)?), 1.0)
    } else {
        (block.query.clone(), block.scale)
    };
    let scaled = Epilogue { scale, ..Epilogue::default() };
    let mut scores = product(call, &query, &block.key.transposed(), scaled)?;
    if block.causal || block.mask.is_some() {
        scores = masked(call, block, first_row, &scores)?;
    }
    let along @ Along { outer: rows, len: keys, .. } = lines(&scores);
    let Normalizer { largest, total, .. } = &Normalizer::of(call, along, scores.storage())?;
    call.job(weights_kernel(), [Axis::parallel("rows", rows), Axis::parallel("keys", keys)])
        .param("empty_rows", block.empty_rows as u32)
        .read("largest", largest, [rows], |[rows, _]| [rows])
        .read("total", total, [rows], |[rows, _]| [rows])
        .update("scores", scores.storage(), [rows, keys], |tile| tile)
        .run(|tile| {
            let [rows, keys] = tile.map(Span::len);
            Cost::new(
                [keys.div_ceil(512), rows, 1],
                3 * Cost::ACCESS * Cost::product([rows, keys]),
                9,
            )
        })?;
    Ok(scores)
}

/// `weights` as a scale and a factor of a product. In `f16` the small ones would otherwise be lost.
fn as_factor(call: Call<'_>, weights: &Tensor) -> Result<(f32, Strided)> {
    Ok(match multiplies_in_half(call) {
        true => (1.0 / HALF_UNIT, Strided::from(&Binary::Mul.apply(call.op, weights, HALF_UNIT)?)),
        false => (1.0, weights.into()),
    })
}

fn lines(scores: &Tensor) -> Along {
    Along::of(scores.shape(), scores.shape().len() - 1).without_empty_lines()
}

fn masked(call: Call<'_>, block: &Problem, first_row: usize, scores: &Tensor) -> Result<Tensor> {
    let result = call.output(scores.shape(), DType::F32)?;
    let (scores, output, mask) = (Strided::from(scores), Strided::from(&result), &block.mask);
    let views = [Some(&scores), Some(&output), mask.as_ref()];
    for_each_stack(merged_batch(views), |batch, offsets| {
        let stack = |own: usize, view| Stack::of_matrices(call, view, batch, offsets, own);
        let (scores, output) = (stack(0, &scores)?, stack(1, &output)?);
        let mask = mask.as_ref().map(|mask| stack(2, mask)).transpose()?;
        let axes = [
            Axis::parallel("outer", batch[0].len),
            Axis::parallel("inner", batch[1].len),
            Axis::parallel("rows", block.rows()),
            Axis::parallel("keys", block.keys()),
        ];
        call.job(hide_kernel(), axes)
            .param("masking", block.masking())
            .param("first_row", first_row)
            .read_stack(["scores", "scores_stack"], &scores, |tile| tile)
            .read_stack(["mask", "mask_stack"], &mask, |tile| tile)
            .write_stack(&output, |tile| output.touched(tile))
            .run(|tile| {
                let sizes @ [outer, inner, rows, keys] = tile.map(Span::len);
                let work = 3 * Cost::ACCESS * Cost::product(sizes);
                Cost::new([keys.div_ceil(256), rows, outer * inner], work, 0)
            })
    })?;
    Ok(result)
}

/// The gradient of a block's scores, from that of its results.
fn score_gradients(
    call: Call<'_>,
    weights: Tensor,
    gradient: &Strided,
    value: &Strided,
) -> Result<Tensor> {
    let of_weights = product(call, gradient, &value.transposed(), Epilogue::default())?;
    let (along, output, gradient) = (lines(&weights), weights.storage(), of_weights.storage());
    let total = &along.reduce(call, Reduction::Dot(gradient), output)?;
    along.map(call, Mapping::SoftmaxGradient { output, gradient, total }, weights.shape())
}

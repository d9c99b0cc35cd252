//! Reducing a tensor over some of its axes.

use std::cmp::Reverse;

use super::axis::{Along, Contest, Reduction};
use super::elementwise::{Function, aligned_size};
use crate::gpu::Call;
use crate::{DType, Result, Tensor};

/// What joins the values. Each takes `f32` or `i32`, and has a result for no values at all.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(feature = "onnx"), allow(dead_code, reason = "only ONNX models use some"))]
pub(crate) enum Reduce {
    Sum,
    Mean,
    Max,
    Min,
    Prod,
}

/// Which end of the order is looked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Extreme {
    Max,
    Min,
}

/// The untracked reduction of `input` over the axes that are `chosen`, which keep a size of 1.
fn reduce_axes(
    call: Call<'_>,
    mut how: Reduction<'_>,
    input: &Tensor,
    chosen: &[bool],
) -> Result<Tensor> {
    call.prepare(&how.kernel())?;
    // Neighbours are reduced as one, and the longest go first, which leaves least for the others.
    let mut shape = input.shape().to_vec();
    let axes: Vec<_> = (0..shape.len()).filter(|&axis| shape[axis] != 1).collect();
    let runs = axes.chunk_by(|&a, &b| chosen[a] == chosen[b]).filter(|run| chosen[run[0]]);
    let mut runs: Vec<_> = runs.map(|run| run[0]..run[run.len() - 1] + 1).collect();
    runs.sort_by_key(|run| Reverse(shape[run.clone()].iter().product::<usize>()));

    let mut result = input.detached();
    for (index, run) in runs.iter().cloned().enumerate() {
        let parts = [&shape[..run.start], &shape[run.clone()], &shape[run.end..]];
        let [outer, len, inner] = parts.map(|sizes| sizes.iter().product());
        shape[run].fill(1);
        // A mean of means would round each of them. A power of two keeps sums finite, and exact.
        let own = match &mut how {
            Reduction::SumOver(rest) if index + 1 < runs.len() => {
                let early = usize::next_power_of_two(len) as f32;
                *rest /= early;
                Reduction::SumOver(early)
            }
            how => *how,
        };
        let storage = Along { outer, len, inner }.reduce(call, own, result.storage())?;
        result = Tensor::over(call.gpu, &shape, input.dtype(), storage);
    }
    Ok(result)
}

/// Undoes a broadcast from `shape`: the untracked sum of `gradient` over the axes that it made.
pub(crate) fn sum_to(call: Call<'_>, gradient: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let rank = gradient.shape().len();
    let chosen: Vec<_> = (0..rank).map(|axis| aligned_size(shape, axis, rank) == 1).collect();
    reduce_axes(call, Reduction::Sum, gradient, &chosen)?.reshape(shape)
}

/// For each axis of `input`, whether it is among `axes`.
fn choose(call: Call<'_>, input: &Tensor, axes: &[usize]) -> Result<Vec<bool>> {
    let mut chosen = vec![false; input.shape().len()];
    for &axis in axes {
        Along::checked(call, input.shape(), axis)?;
        if std::mem::replace(&mut chosen[axis], true) {
            return Err(call.bad_argument(format!("axis {axis} comes twice in {axes:?}")));
        }
    }
    Ok(chosen)
}

fn sizes_where(shape: &[usize], chosen: &[bool], wanted: bool) -> Vec<usize> {
    (0..shape.len()).filter(|&axis| chosen[axis] == wanted).map(|axis| shape[axis]).collect()
}

impl Reduce {
    /// Its result over `axes`, which leave the shape, as the operator `op`.
    pub fn apply(self, op: &'static str, input: &Tensor, axes: &[usize]) -> Result<Tensor> {
        let (call, shape, dtype) = (Call::new(op, input.gpu()), input.shape(), input.dtype());
        let chosen = choose(call, input, axes)?;
        let count: usize = sizes_where(shape, &chosen, true).iter().product();
        let how = match (self, dtype) {
            (Self::Sum, DType::F32) => Reduction::Sum,
            (Self::Mean, DType::F32) => Reduction::SumOver(count as f32),
            (Self::Prod, DType::F32) => Reduction::Product,
            (Self::Sum | Self::Mean, DType::I32) => Reduction::IntegerSum,
            (Self::Prod, DType::I32) => Reduction::IntegerProduct,
            (Self::Max, _) => Reduction::Best(Extreme::Max.among(dtype)),
            (Self::Min, _) => Reduction::Best(Extreme::Min.among(dtype)),
        };
        let mut kept = reduce_axes(call, how, input, &chosen)?;
        if (self, dtype) == (Self::Mean, DType::I32) {
            kept = Function::IntegerDiv.of(call, [(&kept).into(), (count as i32).into()])?;
        }
        let output = kept.reshape(sizes_where(shape, &chosen, false))?;

        let (shape, kept_shape) = (shape.to_vec(), kept.shape().to_vec());
        let contest = matches!(self, Self::Max | Self::Min).then(|| (input.detached(), kept));
        Ok(output.with_rule([Some(input)], move |gradient, _| {
            let (call, gradient) = (Call::new(op, gradient.gpu()), gradient.reshape(&kept_shape)?);
            let spread = |function: Function| {
                function.over(call, &shape, dtype, vec![(&gradient).into(), (count as f32).into()])
            };
            Ok([Some(match (self, contest) {
                (_, Some((input, best))) => share_among_ties(call, &gradient, &input, &best)?,
                (Self::Sum, _) => spread(Function::Copy)?,
                (Self::Mean, _) => spread(Function::Div)?,
                _ => return Err(call.no_gradient()),
            })])
        }))
    }
}

fn share_among_ties(
    call: Call<'_>,
    gradient: &Tensor,
    input: &Tensor,
    best: &Tensor,
) -> Result<Tensor> {
    let ties = Function::Ties.of(call, [input.into(), best.into()])?;
    let counts = sum_to(call, &ties, best.shape())?;
    let shares = Function::Div.of(call, [gradient.into(), (&counts).into()])?;
    Function::Select.of(call, [(&ties).into(), (&shares).into(), 0.into()])
}

/// Refuses to look for the best of no values.
fn expect_values(op: &'static str, input: &Tensor, axes: &[usize]) -> Result<()> {
    let shape = input.shape();
    match axes.iter().find(|&&axis| shape.get(axis) == Some(&0)) {
        None => Ok(()),
        Some(axis) => Err(Call::new(op, input.gpu())
            .bad_shape(format!("input {shape:?} has no values along axis {axis} to choose from"))),
    }
}

impl Extreme {
    pub(super) fn among(self, dtype: DType) -> Contest {
        Contest { is_smallest: self == Self::Min, is_integer: dtype == DType::I32 }
    }

    /// Where it lies along `axis`, as the operator `op`: the first of ties, or else the `last`.
    pub fn position(
        self,
        op: &'static str,
        input: &Tensor,
        axis: usize,
        last: bool,
    ) -> Result<Tensor> {
        let (call, shape) = (Call::new(op, input.gpu()), input.shape());
        let along = Along::checked(call, shape, axis)?;
        expect_values(op, input, &[axis])?;
        let positions = along.locate(call, self.among(input.dtype()), last, input.storage())?;
        let shape = [&shape[..axis], &shape[axis + 1..]].concat();
        Ok(Tensor::over(call.gpu, &shape, DType::I32, positions))
    }
}

fn all_axes(input: &Tensor) -> Vec<usize> {
    (0..input.shape().len()).collect()
}

/// The sum over `axes`, which count from 0 and leave the shape: `[2, 3, 4]` over `[0, 2]` gives
/// `[3]`.
///
/// `input` is `f32` or `i32`. An `i32` sum that overflows on the way is an
/// [`Error::InvalidData`](crate::Error::InvalidData) when it is read.
pub fn sum(input: &Tensor, axes: impl AsRef<[usize]>) -> Result<Tensor> {
    Reduce::Sum.apply("sum", input, axes.as_ref())
}

/// The [`sum`] of all elements, of shape `[]`.
pub fn sum_all(input: &Tensor) -> Result<Tensor> {
    Reduce::Sum.apply("sum_all", input, &all_axes(input))
}

fn float_mean(op: &'static str, input: &Tensor, axes: &[usize]) -> Result<Tensor> {
    Call::new(op, input.gpu()).expect("input", input, DType::F32)?;
    Reduce::Mean.apply(op, input, axes)
}

/// The mean over `axes`, which leave the shape. The mean of no values is NaN.
pub fn mean(input: &Tensor, axes: impl AsRef<[usize]>) -> Result<Tensor> {
    float_mean("mean", input, axes.as_ref())
}

/// The [`mean`] of all elements, of shape `[]`.
pub fn mean_all(input: &Tensor) -> Result<Tensor> {
    float_mean("mean_all", input, &all_axes(input))
}

/// The largest `f32` or `i32` over `axes`, which leave the shape and must not be empty.
///
/// A NaN wins, and ties share the gradient.
pub fn max(input: &Tensor, axes: impl AsRef<[usize]>) -> Result<Tensor> {
    expect_values("max", input, axes.as_ref())?;
    Reduce::Max.apply("max", input, axes.as_ref())
}

/// The smallest value over `axes`, with the rules of [`max`].
pub fn min(input: &Tensor, axes: impl AsRef<[usize]>) -> Result<Tensor> {
    expect_values("min", input, axes.as_ref())?;
    Reduce::Min.apply("min", input, axes.as_ref())
}

/// The `i32` position of the largest value along `axis`, which leaves the shape and must not be
/// empty. A NaN wins, and of ties the first.
pub fn argmax(input: &Tensor, axis: usize) -> Result<Tensor> {
    Extreme::Max.position("argmax", input, axis, false)
}

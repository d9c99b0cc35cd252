//! Reducing a tensor over some of its axes.

use std::cmp::Reverse;

use super::axis::{Along, Ranking, Reduction};
use super::elementwise::{Function, aligned_size, choose};
use super::index::axis_mask;
use super::{Binary, Unary};
use crate::gpu::Call;
use crate::{DType, Result, Tensor};

/// What joins the values. Each takes `f32` or `i32`, and is defined for an empty axis too.
#[derive(Clone, Copy, Debug, PartialEq)]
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
    how.prepare(call)?;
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

fn sizes_where(shape: &[usize], chosen: &[bool], wanted: bool) -> Vec<usize> {
    (0..shape.len()).filter(|&axis| chosen[axis] == wanted).map(|axis| shape[axis]).collect()
}

impl Reduce {
    /// Its result over `axes`, which are removed, as the operator `op`.
    pub fn apply(self, op: &'static str, input: &Tensor, axes: &[usize]) -> Result<Tensor> {
        let (call, shape, dtype) = (Call::new(op, input.gpu()), input.shape(), input.dtype());
        let chosen = axis_mask(call, input, axes)?;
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
        let saved =
            matches!(self, Self::Max | Self::Min | Self::Prod).then(|| (input.detached(), kept));
        Ok(output.with_rule([Some(input)], move |gradient, _| {
            let (call, gradient) = (Call::new(op, gradient.gpu()), gradient.reshape(&kept_shape)?);
            let broadcast = |function: Function| {
                function.over(call, &shape, dtype, vec![(&gradient).into(), (count as f32).into()])
            };
            Ok([Some(match (self, saved) {
                (Self::Prod, Some((input, _))) => {
                    product_gradient(call, &gradient, &input, &chosen)?
                }
                (_, Some((input, best))) => extreme_gradient(call, &gradient, &input, &best)?,
                (Self::Mean, None) => broadcast(Function::Div)?,
                (_, None) => broadcast(Function::Copy)?,
            })])
        }))
    }
}

/// Values that tie for the `best` get equal parts of its gradient.
fn extreme_gradient(
    call: Call<'_>,
    gradient: &Tensor,
    input: &Tensor,
    best: &Tensor,
) -> Result<Tensor> {
    let ties = Function::Ties.of(call, [input.into(), best.into()])?;
    let counts = sum_to(call, &ties, best.shape())?;
    let each = Function::Div.of(call, [gradient.into(), (&counts).into()])?;
    Function::Select.of(call, [(&ties).into(), (&each).into(), 0.into()])
}

/// No quotient can undo a factor of 0, so zeros are counted apart from the product of the rest.
fn product_gradient(
    call: Call<'_>,
    gradient: &Tensor,
    input: &Tensor,
    chosen: &[bool],
) -> Result<Tensor> {
    let reduce =
        |how, map: Function| reduce_axes(call, how, &map.of(call, [input.into()])?, chosen);
    let zeros = reduce(Reduction::Sum, Function::IsZero)?;
    let product = reduce(Reduction::Product, Function::NonzeroOrOne)?;
    Function::FactorGradient.of(call, [gradient, input, &product, &zeros].map(Into::into))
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
    pub(super) fn among(self, dtype: DType) -> Ranking {
        Ranking { is_smallest: self == Self::Min, is_integer: dtype == DType::I32 }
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

/// The sum over `axes`, which count from 0 and are removed: `[2, 3, 4]` over `[0, 2]` gives `[3]`.
///
/// An empty list of axes reduces nothing, and the sum of no values is 0.
///
/// `input` is `f32` or `i32`. An `i32` sum that overflows is an
/// [`Error::InvalidData`](crate::Error::InvalidData) when it is read. So may be a sum that fits, if
/// a partial sum overflows.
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

/// The mean of `f32` values over `axes`, which are removed. The mean of no values is NaN.
pub fn mean(input: &Tensor, axes: impl AsRef<[usize]>) -> Result<Tensor> {
    float_mean("mean", input, axes.as_ref())
}

/// The [`mean`] of all elements, of shape `[]`.
pub fn mean_all(input: &Tensor) -> Result<Tensor> {
    float_mean("mean_all", input, &all_axes(input))
}

/// The largest `f32` or `i32` over `axes`, which are removed. None of them may have size 0.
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

/// The `i32` position of the largest `f32` or `i32` along `axis`, which is removed and must not
/// have size 0. A NaN wins, and of ties the first.
pub fn argmax(input: &Tensor, axis: usize) -> Result<Tensor> {
    Extreme::Max.position("argmax", input, axis, false)
}

/// The position of the smallest value along `axis`, with the rules of [`argmax`].
///
#[doc = example!(
    "let costs = Tensor::from_slice(&gpu, [2, 3], &[5, 1, 1, 0, 7, 9])?;",
    "assert_eq!(ops::argmin(&costs, 1)?.to_vec::<i32>()?, [1, 0]);",
)]
pub fn argmin(input: &Tensor, axis: usize) -> Result<Tensor> {
    Extreme::Min.position("argmin", input, axis, false)
}

/// The product over `axes`, with the rules of [`sum`]. The product of no values is 1.
///
/// The gradient is right where factors are 0. As in PyTorch it divides by each of the others, so
/// it is lost where their product overflows or underflows.
///
#[doc = example!(
    "let sides = Tensor::from_slice(&gpu, [2, 2], &[2, 3, 4, 5])?;",
    "assert_eq!(ops::prod(&sides, [1])?.to_vec::<i32>()?, [6, 20]);",
)]
pub fn prod(input: &Tensor, axes: impl AsRef<[usize]>) -> Result<Tensor> {
    Reduce::Prod.apply("prod", input, axes.as_ref())
}

/// `log(sum(exp(input)))` over `axes`, which are removed. Large values do not overflow, and the
/// result for no values is −∞.
///
#[doc = example!(
    "let logits = Tensor::from_slice(&gpu, [2], &[500.0f32, 500.0])?;",
    "let total = ops::logsumexp(&logits, [0])?.to_scalar::<f32>()?;",
    "assert!((total - 500.693).abs() < 1e-3);",
)]
pub fn logsumexp(input: &Tensor, axes: impl AsRef<[usize]>) -> Result<Tensor> {
    const OP: &str = "logsumexp";
    let (call, axes) = (Call::new(OP, input.gpu()), axes.as_ref());
    call.expect("input", input, DType::F32)?;
    let chosen = axis_mask(call, input, axes)?;
    let largest =
        reduce_axes(call, Reduction::Best(Extreme::Max.among(DType::F32)), input, &chosen)?;
    // An infinite shift would make NaNs.
    let is_infinite = Unary::IsInf { negative: true, positive: true }.apply(OP, &largest)?;
    let shift = choose(call, &is_infinite, 0, &largest)?;
    let terms = Function::ScaledExp.of(call, [1.0.into(), input.into(), (&shift).into()])?;
    let total = reduce_axes(call, Reduction::Sum, &terms, &chosen)?;
    let output = Binary::Add.apply(OP, &Unary::Log.apply(OP, &total)?, &shift)?;
    let (output, saved) =
        (output.reshape(sizes_where(input.shape(), &chosen, false))?, input.detached());
    Ok(output.with_rule([Some(input)], move |gradient, _| {
        let scale = Binary::Div.apply(OP, &gradient.reshape(total.shape())?, &total)?;
        let inputs = [&scale, &saved, &shift].map(Into::into);
        Ok([Some(Function::ScaledExp.of(Call::new(OP, gradient.gpu()), inputs)?)])
    }))
}

/// The Euclidean length over `axes`, which are removed: `sqrt(sum(input²))`. That of no values is
/// 0.
///
/// No square overflows or underflows on the way. As in PyTorch, the gradient at a length of 0 is 0.
///
#[doc = example!(
    "let vectors = Tensor::from_slice(&gpu, [2, 2], &[3.0f32, -4.0, 0.0, 1e30])?;",
    "assert_eq!(ops::vector_norm(&vectors, [1])?.to_vec::<f32>()?, [5.0, 1e30]);",
)]
pub fn vector_norm(input: &Tensor, axes: impl AsRef<[usize]>) -> Result<Tensor> {
    const OP: &str = "vector_norm";
    let call = Call::new(OP, input.gpu());
    call.expect("input", input, DType::F32)?;
    let (chosen, saved) = (axis_mask(call, input, axes.as_ref())?, input.detached());
    let largest = Reduction::Best(Extreme::Max.among(DType::F32));
    let largest = reduce_axes(call, largest, &Unary::Abs.apply(OP, &saved)?, &chosen)?;
    let scale = Function::PowerOfTwoBelow.of(call, [(&largest).into()])?;
    let squares = Function::ScaledSquare.of(call, [input.into(), (&scale).into()])?;
    let root = Unary::Sqrt.apply(OP, &reduce_axes(call, Reduction::Sum, &squares, &chosen)?)?;
    let output = Binary::Mul.apply(OP, &root, &scale)?;
    let output = output.reshape(sizes_where(input.shape(), &chosen, false))?;
    Ok(output.with_rule([Some(input)], move |gradient, _| {
        let inputs = [&gradient.reshape(root.shape())?, &saved, &scale, &root].map(Into::into);
        Ok([Some(Function::NormGradient.of(Call::new(OP, gradient.gpu()), inputs)?)])
    }))
}

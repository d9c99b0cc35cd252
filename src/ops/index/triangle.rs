//! The triangles of matrices.

use crate::gpu::Call;
use crate::ops::elementwise::choose;
use crate::ops::generate::count_from;
use crate::ops::{Binary, Comparison};
use crate::{Result, Tensor};

/// Keeps the elements whose column is `kept` to their row plus `diagonal`.
fn triangle(op: &'static str, input: &Tensor, diagonal: isize, kept: Comparison) -> Result<Tensor> {
    let (call, shape) = (Call::new(op, input.gpu()), input.shape());
    let &[.., rows, columns] = shape else {
        return Err(call.bad_shape(format!("input has shape {shape:?}, but must be [.., M, N]")));
    };
    if input.is_empty() {
        return call.gpu.ensure_alive().map(|()| input.clone());
    }
    let first = diagonal.clamp(-(rows as isize), columns as isize) as i32;
    let edge = count_from(call, first, rows)?.reshape([rows, 1])?;
    let mask = Binary::Compare(kept).apply(op, &count_from(call, 0, columns)?, &edge)?;
    choose(call, &mask, input, 0)
}

/// Each matrix of `input` `[.., M, N]` with zeros above a diagonal. That is the main one for a
/// `diagonal` of 0, and one above it for 1.
///
#[doc = example!(
    "let ones = Tensor::full(&gpu, [2, 3], 1)?;",
    "assert_eq!(ops::tril(&ones, 0)?.to_vec::<i32>()?, [1, 0, 0, 1, 1, 0]);",
)]
pub fn tril(input: &Tensor, diagonal: isize) -> Result<Tensor> {
    triangle("tril", input, diagonal, Comparison::LessOrEqual)
}

/// As [`tril`], with zeros below the diagonal.
///
#[doc = example!(
    "let ones = Tensor::full(&gpu, [2, 3], 1)?;",
    "assert_eq!(ops::triu(&ones, 1)?.to_vec::<i32>()?, [0, 1, 1, 0, 0, 1]);",
)]
pub fn triu(input: &Tensor, diagonal: isize) -> Result<Tensor> {
    triangle("triu", input, diagonal, Comparison::GreaterOrEqual)
}

//! Products of matrices, with their gradients.

use super::elementwise::aligned_size;
use super::{Epilogue, Strided, product};
use crate::gpu::Call;
use crate::{Result, Tensor};

const OP: &str = "matmul";

/// The matrix products of `a` `[.., M, K]` and `b` `[.., K, N]`, giving `[.., M, N]`.
///
/// The dimensions before the last two broadcast, as in [`add`](super::add). Reshape a vector to a
/// row or a column first. For a layer whose weight is `[out, in]`, use [`linear`](super::linear).
///
/// Under [`Precision::F16`](crate::Precision::F16), a GPU rounds both factors to `f16`, in the
/// gradients too. A software driver stays in `f32`.
///
/// Operands are read where they lie, so a broadcast one is not copied. The gradients sum over a
/// broadcast batch as they go, and may copy an operand to do so.
pub fn matmul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let output = product(Call::new(OP, a.gpu()), &a.into(), &b.into(), Epilogue::default())?;
    if !(a.is_tracked() || b.is_tracked()) {
        return Ok(output);
    }
    let [kept_a, kept_b] = [(a, b), (b, a)]
        .map(|(own, other)| other.is_tracked().then(|| Strided::from(own).transposed()));
    let [a_shape, b_shape] = [a, b].map(|operand| operand.shape().to_vec());
    Ok(output.with_rule([Some(a), Some(b)], move |gradient, _| {
        let (call, gradient) = (Call::new(OP, gradient.gpu()), Strided::from(gradient));
        Ok([
            kept_b.map(|b| summed_product(call, 1.0, &gradient, &b, &a_shape)).transpose()?,
            kept_a.map(|a| summed_product(call, 1.0, &a, &gradient, &b_shape)).transpose()?,
        ])
    }))
}

/// `scale` times the products of `left` and `right`, added up over the batch axes that `shape` lacks.
///
/// Those axes become part of each sum, so the products are never held apart.
pub(super) fn summed_product(
    call: Call<'_>,
    scale: f32,
    left: &Strided,
    right: &Strided,
    shape: &[usize],
) -> Result<Tensor> {
    let rank = left.shape().len().max(right.shape().len());
    let (summed, kept): (Vec<_>, Vec<_>) =
        (0..rank - 2).partition(|&axis| aligned_size(shape, axis, rank) == 1);
    // As `[kept.., lines, terms]`.
    let flattened = |view: &Strided| {
        let sizes: Vec<_> = (0..rank).map(|axis| aligned_size(view.shape(), axis, rank)).collect();
        let order = [&kept[..], &[rank - 2], &summed, &[rank - 1]].concat();
        let (lines, terms) = order.split_at(kept.len() + 1);
        let mut flat: Vec<_> = lines.iter().map(|&axis| sizes[axis]).collect();
        flat.push(terms.iter().map(|&axis| sizes[axis]).product());
        view.broadcast_to(call, &sizes)?.permute(call, &order)?.reshape(call, &flat)
    };
    let (left, right) = (flattened(left)?, flattened(&right.transposed())?.transposed());
    product(call, &left, &right, Epilogue { scale, ..Epilogue::default() })?.reshape(shape)
}

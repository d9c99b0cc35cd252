//! Products of matrices, on the convolution's kernels.
//!
//! The left operand is packed as a 1×1 convolution's filter, and the right one is its input. Their
//! batches become its groups and images.

use super::conv::{Convolution, Destination, Filter, Geometry, GradientOperands};
use super::elementwise::{Function, aligned_size, broadcast_shape};
use super::sum_to;
use crate::gpu::Call;
use crate::{DType, Result, Tensor};

const OP: &str = "matmul";

/// `input` in `shape`, to which it broadcasts. Its gradient is summed back.
fn repeated(call: Call<'_>, input: &Tensor, shape: &[usize]) -> Result<Tensor> {
    call.prepare(&Function::Copy.kernel())?;
    let output = match call.element_count(shape)? == input.len() {
        true => input.detached(),
        false => Function::Copy.over(call, shape, DType::F32, vec![input.into()])?,
    };
    let (own, shape) = (input.shape().to_vec(), shape.to_vec());
    Ok(output.with_rule([Some(input)], move |gradient, _| {
        Ok([Some(sum_to(Call::new(OP, gradient.gpu()), &gradient.reshape(shape)?, &own)?)])
    }))
}

/// `left`, or its transpose, times `right`, in `shape`. `sizes` are those of the plain product.
fn multiply(
    call: Call<'_>,
    sizes: &Geometry,
    left: &Tensor,
    transposed: bool,
    right: &Tensor,
    shape: &[usize],
) -> Result<Tensor> {
    let Geometry { images, groups, input_channels, output_channels, output: [_, columns], .. } =
        *sizes;
    let [rows, depth] = if transposed {
        [input_channels, output_channels]
    } else {
        [output_channels, input_channels]
    };
    let geometry = Geometry { input_channels: depth, output_channels: rows, ..*sizes };
    let product = call.output(shape, DType::F32)?;
    let filter = Filter::of_matrices(left.storage(), sizes, transposed);
    let destination = Destination::plain(product.storage(), [images, groups, rows, 1, columns]);
    Convolution::product(geometry).forward(call, right.storage(), filter, destination)?;
    Ok(product)
}

/// The matrix products of `a` `[.., M, K]` and `b` `[.., K, N]`, giving `[.., M, N]`.
///
/// The dimensions before the last two broadcast, as in [`add`](super::add). For a layer whose
/// weight is `[out, in]`, use [`linear`](super::linear).
pub fn matmul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let call = Call::new(OP, a.gpu());
    call.expect("a", a, DType::F32)?;
    call.expect("b", b, DType::F32)?;
    let (a_batch, b_batch, [rows, depth, columns]) = match (a.shape(), b.shape()) {
        ([a_batch @ .., m, k], [b_batch @ .., other, n]) if k == other => {
            (a_batch, b_batch, [*m, *k, *n])
        }
        (a, b) => {
            return Err(call.bad_shape(format!(
                "a is {a:?} and b is {b:?}, but they must be [.., M, K] and [.., K, N]; \
                 `reshape` a vector to a row or a column"
            )));
        }
    };
    let batch = broadcast_shape(call, &[("the batch of a", a_batch), ("that of b", b_batch)])?;
    let shape = [&batch[..], &[rows, columns]].concat();
    let len = call.element_count(&shape)?;

    // Last dimensions that `b` lacks join the rows, and first ones that `a` lacks are images.
    // Those between are groups, along which an operand is repeated if it must be.
    let lacks = |own: &[usize], axis| aligned_size(own, axis, batch.len()) == 1;
    let end = (0..batch.len()).rposition(|axis| !lacks(b_batch, axis)).map_or(0, |axis| axis + 1);
    let start = (0..end).position(|axis| !lacks(a_batch, axis)).unwrap_or(end);
    let count = |sizes: &[usize]| sizes.iter().product::<usize>();
    let (images, groups) = (count(&batch[..start]), count(&batch[start..end]));
    let sizes = match len {
        0 => Geometry { images: 0, ..Geometry::matrix_product(0, 0, 0) },
        _ => Geometry {
            images,
            groups,
            ..Geometry::matrix_product(count(&batch[end..]) * rows, depth, columns)
        },
    };
    let ones = |len| vec![1; len];
    let (a, b) = match len {
        0 => (a.clone(), b.clone()),
        _ => (
            repeated(call, a, &[&ones(start), &batch[start..], &[rows, depth]].concat())?,
            repeated(
                call,
                b,
                &[&batch[..end], &ones(batch.len() - end), &[depth, columns]].concat(),
            )?,
        ),
    };
    let output = multiply(call, &sizes, &a, false, &b, &shape)?;

    let (kept_a, kept_b) =
        (b.is_tracked().then(|| a.detached()), a.is_tracked().then(|| b.detached()));
    let [a_shape, b_shape] = [&a, &b].map(|operand| operand.shape().to_vec());
    Ok(output.with_rule([Some(&a), Some(&b)], move |gradient, _| {
        let call = Call::new(OP, gradient.gpu());
        if gradient.is_empty() {
            let [of_a, of_b] = [&a_shape, &b_shape].map(|shape| zeros_after(call, gradient, shape));
            return Ok([Some(of_a?), Some(of_b?)]);
        }
        let of_a = |b: Tensor| {
            let result = call.output(&a_shape, DType::F32)?;
            let operands = GradientOperands {
                input: b.storage(),
                gradient: gradient.storage(),
                output: result.storage(),
                bias: None,
            };
            Convolution::product(sizes).backward_weight(call, operands).map(|()| result)
        };
        let of_b = |a: Tensor| multiply(call, &sizes, &a, true, gradient, &b_shape);
        Ok([kept_b.map(of_a).transpose()?, kept_a.map(of_b).transpose()?])
    }))
}

/// Zeros that carry any fault of `source`.
fn zeros_after(call: Call<'_>, source: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let zeros = call.filled(shape, 0.0f32)?;
    zeros.storage().inherit(source.storage());
    Ok(zeros)
}

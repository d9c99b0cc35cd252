//! The fully connected layer, on the convolution's kernels.
//!
//! The weight, which may be far larger than the batch, is the streamed operand, so it is never
//! packed.

use super::conv::{Convolution, Destination, Filter, Geometry, GradientOperands, bias_gradient};
use crate::gpu::Call;
use crate::{DType, Result, Tensor};

/// `input · weightᵀ + bias`, for `input` `[..., in]`, `weight` `[out, in]` and `bias` `[out]`,
/// giving `[..., out]`.
pub fn linear(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let call = Call::new("linear", input.gpu());
    call.expect("input", input, DType::F32)?;
    let [outputs, inputs] = call.dims("weight", weight, ["out", "in"])?;
    let Some((_, leading)) = input.shape().split_last().filter(|&(&last, _)| last == inputs) else {
        return Err(call.bad_shape(format!(
            "weight {:?} expects {inputs} features in the last dimension, but input has shape {:?}; \
             flatten it with `reshape`",
            weight.shape(),
            input.shape()
        )));
    };
    if let Some(bias) = bias {
        call.expect_shape("bias", bias, &[outputs], "the weight's rows")?;
    }
    let rows = leading.iter().product();
    let output = call.output(&[leading, &[outputs]].concat(), DType::F32)?;
    // Both operands are summed along their rows, as in a weight gradient.
    let geometry = Geometry::matrix_product(rows, outputs, inputs);
    let operands = GradientOperands {
        input: weight.storage(),
        gradient: input.storage(),
        output: output.storage(),
        bias: bias.map(Tensor::storage),
    };
    Convolution::product(geometry).backward_weight(call, operands)?;

    let kept_input = weight.is_tracked().then(|| input.detached());
    let kept_weight = input.is_tracked().then(|| weight.detached());
    let input_shape = input.shape().to_vec();
    Ok(output.with_rule([Some(input), Some(weight), bias], move |gradient, wanted| {
        let call = Call::new("linear", gradient.gpu());
        let times = |matrix: Tensor, transposed: bool, shape: &[usize]| -> Result<_> {
            let [height, depth] = if transposed { [outputs, rows] } else { [rows, outputs] };
            let geometry = Geometry::matrix_product(height, depth, inputs);
            let product = call.output(shape, DType::F32)?;
            let plain = Geometry::matrix_product(rows, outputs, inputs);
            let filter = Filter::of_matrices(gradient.storage(), &plain, transposed);
            let destination = Destination::plain(product.storage(), [1, 1, height, 1, inputs]);
            Convolution::product(geometry).forward(call, matrix.storage(), filter, destination)?;
            Ok(product)
        };
        Ok([
            kept_weight.map(|weight| times(weight, false, &input_shape)).transpose()?,
            kept_input.map(|input| times(input, true, &[outputs, inputs])).transpose()?,
            wanted[2].then(|| bias_gradient(call, gradient, [rows, outputs, 1])).transpose()?,
        ])
    }))
}

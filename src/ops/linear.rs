//! The fully connected layer.

use super::conv::bias_gradient;
use super::{Epilogue, Strided, packed_weight, product};
use crate::gpu::Call;
use crate::{DType, Result, Tensor};

/// `input · weightᵀ + bias`, for `input` `[..., in]`, `weight` `[out, in]` and `bias` `[out]`,
/// giving `[..., out]`.
///
/// It is [`matmul`](super::matmul) with the bias added in the same launch, and follows the same
/// [`Precision`](crate::Precision).
///
/// A GPU makes no copy of the weight. On lavapipe, an untracked weight of up to 64 MiB is packed at
/// its first use. That copy is kept as [`conv2d`](super::conv2d)'s is.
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
    let shape = [leading, &[outputs]].concat();
    call.element_count(&shape)?;
    let matrix = Strided::of_axes(input.detached(), 0, [(rows, inputs), (inputs, 1)]);
    let weights = Strided::from(weight);
    let added = bias.map(Strided::from);
    let epilogue = Epilogue { bias: added.as_ref(), ..Epilogue::default() };
    // A weight that is being trained is used too few times to repay a copy.
    let factor = match weight.is_tracked() {
        true => weights.transposed(),
        false => packed_weight(call, weights.transposed())?,
    };
    let output = product(call, &matrix, &factor, epilogue)?.reshape(shape)?;

    if ![input, weight].into_iter().chain(bias).any(Tensor::is_tracked) {
        return Ok(output);
    }
    let kept_input = weight.is_tracked().then_some(matrix);
    let kept_weight = input.is_tracked().then_some(weights);
    let input_shape = input.shape().to_vec();
    Ok(output.with_rule([Some(input), Some(weight), bias], move |gradient, wanted| {
        let call = Call::new("linear", gradient.gpu());
        let matrix = Strided::from(&gradient.reshape([rows, outputs])?);
        let times = |a: &Strided, b: Strided| product(call, a, &b, Epilogue::default());
        Ok([
            kept_weight.map(|weight| times(&matrix, weight)?.reshape(input_shape)).transpose()?,
            kept_input.map(|input| times(&matrix.transposed(), input)).transpose()?,
            wanted[2].then(|| bias_gradient(call, gradient, [rows, outputs, 1])).transpose()?,
        ])
    }))
}

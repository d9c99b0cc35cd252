//! Softmax.

use super::axis::{Along, Mapping, Reduction};
use crate::gpu::Call;
use crate::{DType, Result, Tensor};

/// `exp(input)`, scaled to sum to 1 along dimension `axis`. The shape stays.
///
/// Large values do not overflow, and −∞ gives 0. A line that holds a NaN or +∞, or nothing but
/// −∞, is all NaN.
pub fn softmax(input: &Tensor, axis: usize) -> Result<Tensor> {
    let (call, shape) = (Call::new("softmax", input.gpu()), input.shape());
    call.expect("input", input, DType::F32)?;
    if axis >= shape.len() {
        return Err(call.bad_argument(format!(
            "input {shape:?} has no axis {axis}; its {} axes count from 0",
            shape.len()
        )));
    }
    let mut along = Along::of(shape, axis);
    if input.is_empty() {
        // Lines of no elements need no reductions, however many there are.
        along.outer = 0;
    }
    let values = input.storage();
    let largest = &along.reduce(call, Reduction::Max, values)?;
    let total = &along.reduce(call, Reduction::SumOfExp { largest }, values)?;
    let result = along.map(call, Mapping::Softmax { input: values, largest, total }, shape)?;
    Ok(result.clone().with_rule([Some(input)], move |gradient, _| {
        let call = Call::new("softmax", gradient.gpu());
        let (output, gradient) = (result.storage(), gradient.storage());
        let total = &along.reduce(call, Reduction::Dot(gradient), output)?;
        let mapping = Mapping::SoftmaxGradient { output, gradient, total };
        Ok([Some(along.map(call, mapping, result.shape())?)])
    }))
}

//! Softmax and its logarithm.

use super::axis::{Along, Mapping, Reduction};
use super::elementwise::Function;
use super::reduce::{Extreme, sum_to};
use crate::gpu::{Call, Storage};
use crate::{DType, Result, Tensor};

/// Each line's largest value, and its sum of `exp(x - largest)`.
pub(super) struct Normalizer {
    pub largest: Storage,
    pub total: Storage,
}

impl Normalizer {
    pub fn of(call: Call<'_>, along: Along, values: &Storage) -> Result<Self> {
        let largest =
            along.reduce(call, Reduction::Best(Extreme::Max.among(DType::F32)), values)?;
        let total = along.reduce(call, Reduction::SumOfExp { largest: &largest }, values)?;
        Ok(Self { largest, total })
    }
}

fn lines(call: Call<'_>, input: &Tensor, axis: usize) -> Result<Along> {
    call.expect("input", input, DType::F32)?;
    let along = Along::checked(call, input.shape(), axis)?;
    // Lines of no elements need no reductions, however many there are.
    Ok(if input.is_empty() { Along { outer: 0, ..along } } else { along })
}

/// `exp(input)`, scaled to sum to 1 along dimension `axis`. The shape stays.
///
/// Large values do not overflow, and −∞ gives 0. A line that holds a NaN or +∞, or nothing but
/// −∞, is all NaN.
pub fn softmax(input: &Tensor, axis: usize) -> Result<Tensor> {
    let (call, values) = (Call::new("softmax", input.gpu()), input.storage());
    let along = lines(call, input, axis)?;
    let Normalizer { largest, total } = &Normalizer::of(call, along, values)?;
    let mapping = Mapping::Softmax { input: values, largest, total };
    let result = along.map(call, mapping, input.shape())?;
    Ok(result.clone().with_rule([Some(input)], move |gradient, _| {
        let call = Call::new("softmax", gradient.gpu());
        let (output, gradient) = (result.storage(), gradient.storage());
        let total = &along.reduce(call, Reduction::Dot(gradient), output)?;
        let mapping = Mapping::SoftmaxGradient { output, gradient, total };
        Ok([Some(along.map(call, mapping, result.shape())?)])
    }))
}

/// The logarithm of [`softmax`], which stays accurate where that rounds to 0.
pub fn log_softmax(input: &Tensor, axis: usize) -> Result<Tensor> {
    let call = Call::new("log_softmax", input.gpu());
    let Normalizer { largest, total } =
        Normalizer::of(call, lines(call, input, axis)?, input.storage())?;
    let mut shape = input.shape().to_vec();
    shape[axis] = shape[axis].min(1);
    let [largest, total] = [largest, total].map(|s| Tensor::over(call.gpu, &shape, DType::F32, s));
    let output = Function::LogSoftmax.of(call, [input, &largest, &total].map(Into::into))?;
    Ok(output.clone().with_rule([Some(input)], move |gradient, _| {
        let call = Call::new("log_softmax", gradient.gpu());
        let inputs = [gradient, &output, &sum_to(call, gradient, &shape)?].map(Into::into);
        Ok([Some(Function::LogSoftmaxGradient.of(call, inputs)?)])
    }))
}

//! Softmax and its logarithm.

use super::axis::{Along, Mapping, Reduction};
use super::elementwise::Function;
use super::reduce::sum_to;
use super::runs::Runs;
use crate::gpu::{Axis, Call, Cost, Kernel, Storage};
use crate::{DType, Result, Tensor};

const RUNS: Runs = Runs::INTERLEAVED;

pub(super) fn normalizer_kernel() -> Kernel {
    RUNS.configure(Kernel::new("softmax/normalizer"))
}

/// What the softmax of each line needs.
pub(super) struct Normalizer {
    pub largest: Storage,
    /// The sum of `exp(x - largest)`.
    pub total: Storage,
    /// `total - 1`, to its own precision.
    rest: Storage,
}

impl Normalizer {
    pub fn of(call: Call<'_>, mut along: Along, values: &Storage) -> Result<Self> {
        let mut partial = Self::of_runs(call, along, values, None)?;
        while RUNS.count(along.len) > 1 {
            along.len = RUNS.count(along.len);
            partial = Self::of_runs(call, along, &partial.largest, Some(&partial.rest))?;
        }
        Ok(partial)
    }

    /// One level of the tree. Above the first, `input` and `input_rest` come from the one below.
    fn of_runs(
        call: Call<'_>,
        along: Along,
        input: &Storage,
        input_rest: Option<&Storage>,
    ) -> Result<Self> {
        let Along { outer, len, inner } = along;
        let runs = RUNS.count(len);
        let scratch = || call.scratch(outer * runs * inner);
        let (largest, total, rest) = (scratch()?, scratch()?, scratch()?);
        let axes = [("outer", outer), ("runs", runs), ("inner", inner)];
        let terms = |[outer, own, inner]: [_; 3]| [outer, RUNS.elements(own, len), inner];
        call.job(normalizer_kernel(), axes.map(|(name, len)| Axis::parallel(name, len)))
            .param("len", len)
            .param("merges", input_rest.is_some())
            .read("input", input, [outer, len, inner], terms)
            .read("input_rest", input_rest, [outer, len, inner], terms)
            .write("largest", &largest, [outer, runs, inner], |tile| tile)
            .write("total", &total, [outer, runs, inner], |tile| tile)
            .write("rest", &rest, [outer, runs, inner], |tile| tile)
            .run(|tile| {
                let one_loop = RUNS.cost(tile, len, 3);
                Cost { steps: 2 * one_loop.steps, ..one_loop }
            })?;
        Ok(Self { largest, total, rest })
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
    let Normalizer { largest, total, .. } = &Normalizer::of(call, along, values)?;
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

/// The logarithm of [`softmax`], which stays accurate where that rounds to 0 or to 1.
pub fn log_softmax(input: &Tensor, axis: usize) -> Result<Tensor> {
    let call = Call::new("log_softmax", input.gpu());
    let Normalizer { largest, rest, .. } =
        Normalizer::of(call, lines(call, input, axis)?, input.storage())?;
    let mut shape = input.shape().to_vec();
    shape[axis] = shape[axis].min(1);
    let [largest, rest] = [largest, rest].map(|s| Tensor::over(call.gpu, &shape, DType::F32, s));
    let output = Function::LogSoftmax.of(call, [input, &largest, &rest].map(Into::into))?;
    Ok(output.clone().with_rule([Some(input)], move |gradient, _| {
        let call = Call::new("log_softmax", gradient.gpu());
        let inputs = [gradient, &output, &sum_to(call, gradient, &shape)?].map(Into::into);
        Ok([Some(Function::LogSoftmaxGradient.of(call, inputs)?)])
    }))
}

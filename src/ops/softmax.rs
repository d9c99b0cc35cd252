//! Softmax and its logarithm.

use super::axis::{Along, Mapping, Reduction, map_kernel};
use super::elementwise::Function;
use super::reduce::sum_to;
use super::teams::Teams;
use crate::gpu::{Call, Kernel, Storage};
use crate::{DType, Result, Tensor};

pub(super) fn normalizer_kernel() -> Kernel {
    Kernel::new("softmax/normalizer")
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
    /// Long lines go through a tree of runs, each level of which merges the results of the last.
    pub fn of(call: Call<'_>, mut along: Along, values: &Storage) -> Result<Self> {
        let mut below: Option<Self> = None;
        loop {
            let results = Teams::new(call, along).results();
            let scratch = || results.scratch(call);
            let own = Self { largest: scratch()?, total: scratch()?, rest: scratch()? };
            let input = below.as_ref().map_or(values, |below| &below.largest);
            let rest = below.as_ref().map(|below| &below.rest);
            normalize(call, along, input, rest, Some(&own), None)?;
            if results.len == 1 {
                return Ok(own);
            }
            (along, below) = (results, Some(own));
        }
    }
}

/// Writes the `normalizer` of each run, or else the softmax of lines that are one run.
fn normalize(
    call: Call<'_>,
    along: Along,
    input: &Storage,
    input_rest: Option<&Storage>,
    normalizer: Option<&Normalizer>,
    output: Option<&Storage>,
) -> Result<()> {
    let teams = Teams::new(call, along);
    let results = teams.results().dims();
    (teams.job(normalizer_kernel()))
        .param("merges", input_rest.is_some())
        .param("has_output", output.is_some())
        .read("input", input, along.dims(), teams.positions())
        .read("input_rest", input_rest, along.dims(), teams.positions())
        .write("largest", normalizer.map(|own| &own.largest), results, |tile| tile)
        .write("total", normalizer.map(|own| &own.total), results, |tile| tile)
        .write("rest", normalizer.map(|own| &own.rest), results, |tile| tile)
        .write("output", output, along.dims(), teams.positions())
        .run(teams.cost(3, 5))
}

fn lines(call: Call<'_>, input: &Tensor, axis: usize) -> Result<Along> {
    call.expect("input", input, DType::F32)?;
    Ok(Along::checked(call, input.shape(), axis)?.without_empty_lines())
}

/// `exp(input)`, scaled to sum to 1 along dimension `axis`. The shape stays.
///
/// Large values do not overflow, and −∞ gives 0, so it serves as a mask. A line that holds a NaN or
/// +∞, or nothing but −∞, is all NaN. Other lines are unaffected.
pub fn softmax(input: &Tensor, axis: usize) -> Result<Tensor> {
    let (call, values) = (Call::new("softmax", input.gpu()), input.storage());
    let along = lines(call, input, axis)?;
    call.prepare(&map_kernel("softmax"))?;
    let result = if Teams::new(call, along).runs() == 1 {
        let result = call.output(input.shape(), DType::F32)?;
        normalize(call, along, values, None, None, Some(result.storage()))?;
        result
    } else {
        let Normalizer { largest, total, .. } = &Normalizer::of(call, along, values)?;
        along.map(call, Mapping::Softmax { input: values, largest, total }, input.shape())?
    };
    Ok(result.clone().with_rule([Some(input)], move |gradient, _| {
        let call = Call::new("softmax", gradient.gpu());
        let (output, gradient) = (result.storage(), gradient.storage());
        let total = &along.reduce(call, Reduction::Dot(gradient), output)?;
        let mapping = Mapping::SoftmaxGradient { output, gradient, total };
        Ok([Some(along.map(call, mapping, result.shape())?)])
    }))
}

/// The logarithm of [`softmax`], with its rules. It stays accurate where that rounds to 0 or to 1.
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

//! The ReLU with a learnt slope.

use super::axis::{Along, Reduction};
use super::strips::Strips;
use crate::gpu::{Axis, Call, Kernel, Storage};
use crate::{DType, Result, Tensor};

const PER_INVOCATION: usize = 8;

/// The branches of `shaders/prelu.wgsl`.
#[derive(Clone, Copy)]
enum Function {
    Forward,
    InputGradient,
    /// Each element's term in the gradient of its slope.
    SlopeTerms,
}

impl Function {
    fn kernel(self) -> Kernel {
        let name = match self {
            Self::Forward => "forward",
            Self::InputGradient => "input_gradient",
            Self::SlopeTerms => "slope_terms",
        };
        Kernel::new("prelu").with("function", name).with("per_invocation", PER_INVOCATION)
    }
}

pub(super) fn kernels() -> Vec<Kernel> {
    [Function::Forward, Function::InputGradient, Function::SlopeTerms].map(Function::kernel).into()
}

/// Untracked arguments. Each position along the axis has its own slope.
struct Prelu {
    input: Tensor,
    weight: Tensor,
    along: Along,
}

impl Prelu {
    fn call(&self) -> Call<'_> {
        Call::new("prelu", self.input.gpu())
    }

    fn apply(&self, function: Function, gradient: Option<&Storage>) -> Result<Tensor> {
        let Along { outer, len, inner } = self.along;
        let output = self.call().output(self.input.shape(), DType::F32)?;
        let axes = [("batch", outer), ("channels", len), ("cells", inner)];
        let job = self
            .call()
            .job(function.kernel(), axes.map(|(name, len)| Axis::parallel(name, len)))
            .read("input", self.input.storage(), [outer, len, inner], |tile| tile)
            .read("weight", self.weight.storage(), [len], |[_, channels, _]| [channels])
            .read("gradient", gradient, [outer, len, inner], |tile| tile)
            .write("output", output.storage(), [outer, len, inner], |tile| tile);
        Strips::new(self.call(), PER_INVOCATION, 1).run(job, 2, 3)?;
        Ok(output)
    }

    fn weight_gradient(&self, gradient: &Storage) -> Result<Tensor> {
        let (call, Along { outer, len, inner }) = (self.call(), self.along);
        let terms = self.apply(Function::SlopeTerms, Some(gradient))?;
        let planes = Along { outer: outer * len, len: inner, inner: 1 };
        let sums = planes.reduce(call, Reduction::Sum, terms.storage())?;
        let sums =
            Along { outer: 1, len: outer, inner: len }.reduce(call, Reduction::Sum, &sums)?;
        Ok(Tensor::over(call.gpu, &[len], DType::F32, sums))
    }
}

/// `input` where it is positive, and `weight * input` elsewhere.
///
/// `weight` is `[C]` for an `input` of `[N, C, ..]`, or `[1]` for one of any shape.
pub fn prelu(input: &Tensor, weight: &Tensor) -> Result<Tensor> {
    let (call, shape) = (Call::new("prelu", input.gpu()), input.shape());
    call.expect("input", input, DType::F32)?;
    let along = match call.dims("weight", weight, ["C"])? {
        [1] => Along { outer: 1, len: 1, inner: input.len() },
        [slopes] if shape.get(1) == Some(&slopes) => Along::of(shape, 1),
        [slopes] => {
            return Err(call.bad_shape(format!(
                "weight [{slopes}] expects an input of [N, {slopes}, ..], but input is {shape:?}; \
                 give one slope for each channel, or one for all"
            )));
        }
    };
    let saved = Prelu { input: input.detached(), weight: weight.detached(), along };
    let output = saved.apply(Function::Forward, None)?;
    Ok(output.with_rule([Some(input), Some(weight)], move |gradient, [of_input, of_weight]| {
        let gradient = gradient.storage();
        Ok([
            of_input.then(|| saved.apply(Function::InputGradient, Some(gradient))).transpose()?,
            of_weight.then(|| saved.weight_gradient(gradient)).transpose()?,
        ])
    }))
}

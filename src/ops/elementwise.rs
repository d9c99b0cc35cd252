//! Operators that work on each element alone.

use crate::gpu::{Axis, Call, Cost, Kernel, kernel};
use crate::{DType, Result, Tensor};

/// A function that an operator applies to its result, in the same kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Activation {
    /// The result stays as it is.
    #[default]
    Identity,
    /// `max(x, 0)`.
    Relu,
}

impl Activation {
    /// Its number in `shaders/shared/activation.wgsl`.
    pub(crate) fn code(self) -> u32 {
        match self {
            Self::Identity => 0,
            Self::Relu => 1,
        }
    }

    /// The gradient before this activation, from the one after it and the activated `output`.
    pub(crate) fn backward(
        self,
        call: Call<'_>,
        gradient: &Tensor,
        output: &Tensor,
    ) -> Result<Tensor> {
        match self {
            Self::Identity => Ok(gradient.clone()),
            Self::Relu => apply(call, Function::ReluGradient, gradient, Some(output)),
        }
    }
}

/// The branches of `shaders/elementwise.wgsl`.
#[derive(Clone, Copy)]
enum Function {
    Add,
    Relu,
    ReluGradient,
}

impl Function {
    fn kernel(self) -> Kernel {
        kernel!("elementwise", "shared/activation").with("function", self as usize)
    }
}

#[cfg(feature = "internals")]
pub(super) fn kernels() -> Vec<Kernel> {
    [Function::Add, Function::Relu, Function::ReluGradient].map(Function::kernel).into()
}

fn apply(call: Call<'_>, function: Function, a: &Tensor, b: Option<&Tensor>) -> Result<Tensor> {
    const PER_INVOCATION: u64 = 4;
    let (output, len) = (call.output(a.shape(), DType::F32)?, a.len());
    call.job(function.kernel(), [Axis::parallel("elements", len)])
        .read("a", a.storage(), [len], |tile| tile)
        .read("b", b.map(Tensor::storage), [len], |tile| tile)
        .write("output", output.storage(), [len], |tile| tile)
        .run(|[elements]| {
            let invocations = (elements.len() as u64).div_ceil(PER_INVOCATION);
            Cost::flat(invocations, 128, 3 * PER_INVOCATION, PER_INVOCATION + 1)
        })?;
    Ok(output)
}

/// The untracked sum of two tensors of one shape.
pub(crate) fn sum_of(call: Call<'_>, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    apply(call, Function::Add, a, Some(b))
}

/// `a + b`, for two tensors of the same shape.
pub fn add(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let call = Call::new("add", a.gpu());
    call.expect("a", a, DType::F32)?;
    call.expect_shape("b", b, a.shape(), "a")?;
    let pass_on = |gradient: &Tensor, _| Ok([Some(gradient.clone()), Some(gradient.clone())]);
    Ok(sum_of(call, a, b)?.with_rule([Some(a), Some(b)], pass_on))
}

/// `max(input, 0)`. A NaN stays a NaN.
pub fn relu(input: &Tensor) -> Result<Tensor> {
    let call = Call::new("relu", input.gpu());
    call.expect("input", input, DType::F32)?;
    let output = apply(call, Function::Relu, input, None)?;
    Ok(output.clone().with_rule([Some(input)], move |gradient, _| {
        let call = Call::new("relu", gradient.gpu());
        Ok([Some(Activation::Relu.backward(call, gradient, &output)?)])
    }))
}

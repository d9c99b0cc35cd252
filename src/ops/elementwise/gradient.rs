//! How the inputs of an elementwise operator get their gradients.

use super::{Function, Input};
use crate::gpu::Call;
use crate::ops::reduce::sum_to;
use crate::{DType, Result, Tensor};

/// How an input's gradient follows from the result's. It keeps alive only what that needs.
pub(super) enum Derivative {
    /// That of a step function.
    Zero,
    One,
    /// A function of the result's gradient and these.
    Through(Function, Vec<Input>),
    /// One where the condition is true, and else zero.
    Where(Input),
    /// Zero where the condition is true, and else one.
    Unless(Input),
}

impl Derivative {
    /// The input's gradient, in the result's shape.
    pub fn times(self, call: Call<'_>, gradient: &Tensor) -> Result<Tensor> {
        let (upstream, zero) = (Input::from(gradient), || Input::from(0));
        let (function, inputs) = match self {
            // It reads the gradient, so that a fault in it is passed on.
            Self::Zero => (Function::Select, vec![upstream, zero(), zero()]),
            Self::One => return Ok(gradient.clone()),
            Self::Through(function, rest) => (function, [vec![upstream], rest].concat()),
            Self::Where(condition) => (Function::Select, vec![condition, upstream, zero()]),
            Self::Unless(condition) => (Function::Select, vec![condition, zero(), upstream]),
        };
        function.over(call, gradient.shape(), DType::F32, inputs)
    }
}

/// Gives `output` its rule. `derivative` is asked for the number of each input that is tracked.
pub(super) fn with_derivatives<const N: usize>(
    op: &'static str,
    output: Tensor,
    inputs: [Option<&Tensor>; N],
    derivative: impl Fn(usize, &Tensor) -> Derivative,
) -> Tensor {
    if output.dtype() != DType::F32 {
        return output;
    }
    let wanted: [_; N] = std::array::from_fn(|index| {
        let input = inputs[index].filter(|input| input.is_tracked())?;
        Some((derivative(index, &output), input.shape().to_vec()))
    });
    output.with_variadic_rule(inputs, move |gradient, _| {
        let call = Call::new(op, gradient.gpu());
        let of_input = |(derivative, shape): (Derivative, Vec<usize>)| {
            let whole = derivative.times(call, gradient)?;
            // An only input is never broadcast.
            if N == 1 { Ok(whole) } else { sum_to(call, &whole, &shape) }
        };
        wanted.into_iter().map(|input| input.map(of_input).transpose()).collect()
    })
}

//! Gradient rules of users' own.

use crate::gpu::Call;
use crate::{DType, Result, Tensor};

const OP: &str = "custom::with_gradient";

/// Gives `output` a gradient rule, as a function of `inputs`. Whatever else it was computed from
/// counts as constant.
///
/// A backward pass calls `rule` at most once, with the gradient of `output` and a flag for each
/// input that is tracked. The rule may use operators or kernels of your own.
///
/// - It must return a gradient for each tracked input, with that input's shape, type and device.
///   Otherwise the pass fails. It may return `None` for the others.
/// - It should capture only [`detached`](Tensor::detached) tensors. They are freed once it has run,
///   or at once if no input is tracked.
/// - An error that it returns, [your own](crate::Error::custom) too, ends the pass and is its
///   result.
/// - For a kernel with several outputs, give each its own rule. Their gradients are added.
///
/// ```
/// use inbounds::{Gpu, Tensor, custom, ops};
///
/// // A ReLU that lets every gradient through.
/// let x = Tensor::full(&Gpu::new()?, [1], -2.0f32)?.tracked();
/// let y = ops::relu(&x.detached())?;
/// let y = custom::with_gradient(y, [&x], |gradient, _| Ok([Some(gradient.clone())]))?;
/// assert_eq!(y.backward()?.get(&x).unwrap().to_scalar::<f32>()?, 1.0);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn with_gradient<const N: usize>(
    output: Tensor,
    inputs: [&Tensor; N],
    rule: impl FnOnce(&Tensor, [bool; N]) -> Result<[Option<Tensor>; N]> + Send + 'static,
) -> Result<Tensor> {
    Call::new(OP, output.gpu()).expect("output", &output, DType::F32)?;
    let homes = inputs.map(|input| (input.gpu().clone(), input.shape().to_vec()));
    Ok(output.detached().with_rule(inputs.map(Some), move |gradient, wanted| {
        let gradients = rule(gradient, wanted)?;
        for (index, (gpu, shape)) in homes.iter().enumerate().filter(|&(index, _)| wanted[index]) {
            let (call, input) = (Call::new(OP, gpu), format!("input {index}"));
            let own = gradients[index].as_ref().ok_or_else(|| {
                call.bad_argument(format!(
                    "the rule gave no gradient for {input} {shape:?}, which is tracked; return \
                     one, or leave that tensor out of the inputs"
                ))
            })?;
            call.expect_shape("the rule's gradient", own, shape, &input)?;
        }
        Ok(gradients.map(|own| own.as_ref().map(Tensor::detached)))
    }))
}

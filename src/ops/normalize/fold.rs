//! Folding a trained batch norm into the layer before it.

use super::check_epsilon;
use crate::gpu::{Axis, Call, Cost, Kernel, Span};
use crate::ops::elementwise::{Binary, Unary};
use crate::ops::sum_to;
use crate::{DType, Error, Result, Tensor};

const OP: &str = "fold_batch_norm";

/// A trained batch norm: `(x - mean) / sqrt(variance + epsilon) * scale + shift` in each channel.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct BatchNormStats<'a> {
    scale: &'a Tensor,
    shift: &'a Tensor,
    mean: &'a Tensor,
    variance: &'a Tensor,
    epsilon: f64,
}

impl<'a> BatchNormStats<'a> {
    /// Each tensor is `[K]`. PyTorch calls them `weight`, `bias`, `running_mean` and `running_var`.
    pub fn new(
        scale: &'a Tensor,
        shift: &'a Tensor,
        mean: &'a Tensor,
        variance: &'a Tensor,
    ) -> Self {
        Self { scale, shift, mean, variance, epsilon: 1e-5 }
    }

    /// What is added to the variance. The default is 1e-5.
    pub fn epsilon(self, epsilon: impl Into<f64>) -> Self {
        Self { epsilon: epsilon.into(), ..self }
    }

    fn tensors(self) -> [(&'static str, &'a Tensor); 4] {
        let Self { scale, shift, mean, variance, .. } = self;
        [("scale", scale), ("shift", shift), ("mean", mean), ("variance", variance)]
    }

    /// The folded form of a weight or a bias of `shape`. An absent `input` is zeros.
    fn fold(
        self,
        call: Call<'_>,
        input: Option<&Tensor>,
        shape: &[usize],
        is_bias: bool,
    ) -> Result<Tensor> {
        let output = call.output(shape, DType::F32)?;
        let dims @ [channels, elements] = [shape[0], shape[1..].iter().product()];
        let axes = [Axis::parallel("channels", channels), Axis::parallel("elements", elements)];
        let mut job = (call.job(fold_kernel(), axes))
            .param("epsilon", self.epsilon as f32)
            .param("has_input", input.is_some())
            .param("is_bias", is_bias)
            .read("input", input.map(Tensor::storage), dims, |tile| tile)
            .write("output", output.storage(), dims, |tile| tile);
        for (name, tensor) in self.tensors() {
            job = job.read(name, tensor.storage(), [channels], |[channels, _]| [channels]);
        }
        job.on_report(|words| {
            let message = format!(
                "variance + epsilon is not above 0 in channel {}; check the order of the tensors",
                words[0] - 1
            );
            Err(Error::InvalidData { op: OP, message })
        })
        .run(|tile| Cost::flat(Cost::product(tile.map(Span::len)), 64, 6, 0))?;

        let Self { scale, shift, mean, variance, .. } = self;
        let [shift, mean] = [shift, mean].map(|tensor| is_bias.then_some(tensor));
        let folding = Folding {
            input: input
                .filter(|_| scale.is_tracked() || variance.is_tracked())
                .map(Tensor::detached),
            mean: mean.map(Tensor::detached),
            scale: scale.detached(),
            variance: variance.detached(),
            epsilon: self.epsilon as f32,
        };
        let inputs = [input, Some(scale), shift, mean, Some(variance)];
        Ok(output.with_rule(inputs, move |gradient, wanted| folding.gradients(gradient, wanted)))
    }
}

/// What the gradients of `(input - mean) * scale / sqrt(variance + epsilon) + shift` need. A weight
/// has no mean and no shift.
struct Folding {
    input: Option<Tensor>,
    mean: Option<Tensor>,
    scale: Tensor,
    variance: Tensor,
    epsilon: f32,
}

impl Folding {
    /// Those of the input, the scale, the shift, the mean and the variance.
    fn gradients(self, gradient: &Tensor, wanted: [bool; 5]) -> Result<[Option<Tensor>; 5]> {
        let mul = |a: &Tensor, b: &Tensor| Binary::Mul.apply(OP, a, b);
        let div = |a: &Tensor, b: &Tensor| Binary::Div.apply(OP, a, b);
        let mut column = vec![1; gradient.shape().len()];
        column[0] = self.scale.len();
        let divisor_squared = Binary::Add.apply(OP, &self.variance, self.epsilon)?;
        let deviation = Unary::Sqrt.apply(OP, &divisor_squared)?;
        let factor = div(&self.scale, &deviation)?;
        let of_input = (wanted[0] || wanted[3])
            .then(|| mul(gradient, &factor.reshape(&column)?))
            .transpose()?;
        let of_mean = of_input
            .as_ref()
            .filter(|_| wanted[3])
            .map(|of_input| Binary::Mul.apply(OP, of_input, -1))
            .transpose()?;

        let centred = match (self.input, &self.mean) {
            _ if !(wanted[1] || wanted[4]) => None,
            (Some(input), Some(mean)) => Some(Binary::Sub.apply(OP, &input, mean)?),
            (None, Some(mean)) => Some(Binary::Mul.apply(OP, mean, -1)?),
            (input, None) => input,
        };
        let (mut of_scale, mut of_variance) = (None, None);
        if let Some(centred) = centred {
            let call = Call::new(OP, gradient.gpu());
            let of_factor =
                sum_to(call, &mul(gradient, &centred)?, &column)?.reshape(factor.shape())?;
            of_scale = Some(div(&of_factor, &deviation)?);
            if wanted[4] {
                let slope = Binary::Mul.apply(OP, &div(&factor, &divisor_squared)?, -0.5)?;
                of_variance = Some(mul(&of_factor, &slope)?);
            }
        }
        Ok([of_input, of_scale, Some(gradient.clone()), of_mean, of_variance])
    }
}

pub(super) fn fold_kernel() -> Kernel {
    Kernel::new("normalize/fold")
}

/// The weight and bias of one layer that equals a convolution or linear layer followed by `norm`.
///
/// `weight` is `[K, ..]` and `bias` is `[K]`, as are the results. So the weight's first dimension
/// must be its outputs, which a transposed convolution's is not. Gradients flow back to every
/// tracked tensor.
///
/// A channel whose variance + epsilon is not above 0 is an [`Error::InvalidData`] when a result is
/// read.
///
#[doc = example!(
    "let weight = ops::randn(&gpu, [4, 3, 3, 3], 1)?;",
    "let (ones, zeros) = (Tensor::full(&gpu, [4], 1.0f32)?, Tensor::zeros(&gpu, [4])?);",
    "let norm = ops::BatchNormStats::new(&ones, &zeros, &zeros, &ones);",
    "let (weight, bias) = ops::fold_batch_norm(&weight, None, norm)?;",
    "assert_eq!([weight.shape(), bias.shape()], [&[4, 3, 3, 3][..], &[4]]);",
)]
pub fn fold_batch_norm(
    weight: &Tensor,
    bias: Option<&Tensor>,
    norm: BatchNormStats<'_>,
) -> Result<(Tensor, Tensor)> {
    let (call, shape) = (Call::new(OP, weight.gpu()), weight.shape());
    call.expect("weight", weight, DType::F32)?;
    let Some(channels) = shape.get(..1) else {
        return Err(call.bad_shape("weight has shape [], but must be [K, ..]"));
    };
    for (name, tensor) in norm.tensors().into_iter().chain(bias.map(|bias| ("bias", bias))) {
        call.expect_shape(name, tensor, channels, &format!("weight {shape:?}"))?;
    }
    check_epsilon(call, norm.epsilon)?;
    Ok((norm.fold(call, Some(weight), shape, false)?, norm.fold(call, bias, channels, true)?))
}

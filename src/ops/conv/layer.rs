//! A convolution or a transposed one as an operator: its checks, passes and gradient rule.

use super::options::{Conv2d, ConvTranspose2d, Settings};
use super::{Convolution, Destination, Filter, Geometry, GradientOperands, bias_gradient};
use crate::gpu::Call;
use crate::ops::Activation;
use crate::{DType, Result, Tensor};

/// A transposed convolution is a convolution with its forward pass and input gradient swapped.
#[derive(Clone, Copy)]
pub(super) struct Layer {
    geometry: Geometry,
    settings: Settings,
    transposed: bool,
}

/// What is fused into a convolution's sums.
#[derive(Default)]
struct Epilogue<'a> {
    bias: Option<&'a Tensor>,
    residual: Option<&'a Tensor>,
    activation: Activation,
}

impl Layer {
    pub fn conv(
        call: Call<'_>,
        input: &[usize],
        weight: &[usize],
        options: Conv2d<'_>,
    ) -> Result<Self> {
        let geometry = Geometry::of_conv(call, input, weight, &options.settings)?;
        Ok(Self { geometry, settings: options.settings, transposed: false })
    }

    pub fn transposed(
        call: Call<'_>,
        input: &[usize],
        weight: &[usize],
        options: ConvTranspose2d,
    ) -> Result<Self> {
        let ConvTranspose2d { settings, output_padding } = options;
        let geometry = Geometry::of_transposed(call, input, weight, &settings, output_padding)?;
        Ok(Self { geometry, settings, transposed: true })
    }

    fn convolution(&self) -> Convolution {
        Convolution { geometry: self.geometry, allows_winograd: self.settings.winograd }
    }

    fn output_shape(&self) -> [usize; 4] {
        if self.transposed { self.geometry.input_shape() } else { self.geometry.output_shape() }
    }

    /// Applies `weight` to `source`: along the convolution, or against it.
    fn apply(
        &self,
        call: Call<'_>,
        along: bool,
        source: &Tensor,
        weight: &Tensor,
        Epilogue { bias, residual, activation }: Epilogue<'_>,
    ) -> Result<Tensor> {
        let geometry = &self.geometry;
        let (shape, dims) = match along {
            true => (geometry.output_shape(), geometry.output_dims()),
            false => (geometry.input_shape(), geometry.input_dims()),
        };
        let result = call.output(&shape, DType::F32)?;
        let [bias, residual] = [bias, residual].map(|tensor| tensor.map(Tensor::storage));
        let destination = Destination {
            bias,
            residual,
            activation,
            ..Destination::plain(result.storage(), dims)
        };
        let (convolution, source, weight) =
            (self.convolution(), source.storage(), weight.storage());
        match along {
            true => convolution.forward(call, source, Filter::of(weight, geometry), destination)?,
            false => convolution.backward_input(call, source, weight, destination)?,
        }
        Ok(result)
    }

    pub fn forward(
        self,
        call: Call<'_>,
        input: &Tensor,
        weight: &Tensor,
        bias: Option<&Tensor>,
        residual: Option<&Tensor>,
    ) -> Result<Tensor> {
        call.expect("input", input, DType::F32)?;
        call.expect("weight", weight, DType::F32)?;
        let (shape, activation) = (self.output_shape(), self.settings.activation);
        if let Some(bias) = bias {
            call.expect_shape("bias", bias, &shape[1..2], "the output channels")?;
        }
        if let Some(residual) = residual {
            call.expect_shape("residual", residual, &shape, "the output")?;
        }
        let inputs = [Some(input), Some(weight), bias, residual];
        let is_tracked = inputs.into_iter().flatten().any(Tensor::is_tracked);
        if let Some(function) = activation.unfused().filter(|_| is_tracked) {
            let settings = Settings { activation: Activation::Identity, ..self.settings };
            let sums = Self { settings, ..self }.forward(call, input, weight, bias, residual)?;
            return function.apply(call.op, &sums);
        }
        let output = self.apply(
            call,
            !self.transposed,
            input,
            weight,
            Epilogue { bias, residual, activation },
        )?;

        // Only what the wanted gradients need is kept alive.
        let kept_input = weight.is_tracked().then(|| input.detached());
        let kept_weight = input.is_tracked().then(|| weight.detached());
        let kept_output = (activation != Activation::Identity).then(|| output.clone());
        let op = call.op;
        Ok(output.with_rule(inputs, move |gradient, wanted| {
            let call = Call::new(op, gradient.gpu());
            let gradient = match kept_output {
                Some(output) => activation.backward(call, gradient, &output)?,
                None => gradient.clone(),
            };
            let of_weight = kept_input
                .map(|input| self.weight_gradient(call, &gradient, &input))
                .transpose()?;
            let of_input = kept_weight
                .map(|weight| self.input_gradient(call, &gradient, &weight))
                .transpose()?;
            let dims = [shape[0], shape[1], shape[2] * shape[3]];
            let of_bias = wanted[2].then(|| bias_gradient(call, &gradient, dims)).transpose()?;
            Ok([of_input, of_weight, of_bias, Some(gradient)])
        }))
    }

    /// Checks the arguments of a backward pass that the user calls directly.
    pub fn check_backward(
        self,
        call: Call<'_>,
        gradient: &Tensor,
        name: &str,
        other: &Tensor,
    ) -> Result<Self> {
        call.expect_shape("grad_output", gradient, &self.output_shape(), "the output")?;
        call.expect(name, other, DType::F32)?;
        gradient.warn_if_tracked(call.op, "grad_output");
        other.warn_if_tracked(call.op, name);
        if self.settings.activation != Activation::Identity {
            return Err(call.bad_argument(
                "a fused activation's gradient needs the forward result; leave it out of these \
                 options, or use `tracked` and `backward`",
            ));
        }
        Ok(self)
    }

    pub fn input_gradient(
        &self,
        call: Call<'_>,
        gradient: &Tensor,
        weight: &Tensor,
    ) -> Result<Tensor> {
        self.apply(call, self.transposed, gradient, weight, Epilogue::default())
    }

    pub fn weight_gradient(
        &self,
        call: Call<'_>,
        gradient: &Tensor,
        input: &Tensor,
    ) -> Result<Tensor> {
        let result = call.output(&self.geometry.weight_shape(), DType::F32)?;
        let (large, small) = if self.transposed { (gradient, input) } else { (input, gradient) };
        let operands = GradientOperands {
            input: large.storage(),
            gradient: small.storage(),
            output: result.storage(),
        };
        self.convolution().backward_weight(call, operands)?;
        Ok(result)
    }
}

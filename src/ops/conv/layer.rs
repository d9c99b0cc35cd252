//! A convolution or a transposed one as an operator: its checks, passes and gradient rule.

use super::options::{Conv2d, ConvTranspose2d, Settings};
use super::{
    Channels, Convolution, Destination, Filter, Geometry, GradientOperands, bias_gradient,
};
use crate::gpu::Call;
use crate::ops::Activation;
use crate::ops::elementwise::copy_into;
use crate::ops::part::Part;
use crate::{DType, Result, Tensor};

/// A transposed convolution is a convolution with its forward pass and input gradient swapped.
#[derive(Clone, Copy)]
pub(crate) struct Layer {
    geometry: Geometry,
    settings: Settings,
    transposed: bool,
}

/// What is fused into a convolution's sums.
struct Epilogue<'a> {
    bias: Option<&'a Tensor>,
    gain: f32,
    residual: Option<Channels<'a>>,
    residual_is_last: bool,
    activation: Activation,
}

impl Epilogue<'_> {
    const NONE: Self = Self {
        bias: None,
        gain: 1.0,
        residual: None,
        residual_is_last: false,
        activation: Activation::Identity,
    };
}

/// What [`Layer::infer`] adds to the sums.
#[derive(Clone, Copy)]
pub(crate) struct Tail<'a> {
    pub bias: Option<&'a Tensor>,
    /// Multiplies the sums with their bias.
    pub gain: f32,
    pub residual: Option<&'a Part>,
    /// Whether the residual is added after the activation, and not before.
    pub residual_is_last: bool,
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

    pub fn output_shape(&self) -> [usize; 4] {
        if self.transposed { self.geometry.input_shape() } else { self.geometry.output_shape() }
    }

    /// Applies `weight` to `source`: along the convolution, or against it.
    fn apply(
        &self,
        call: Call<'_>,
        along: bool,
        [source, result]: [Channels<'_>; 2],
        weight: &Tensor,
        Epilogue { bias, gain, residual, residual_is_last, activation }: Epilogue<'_>,
    ) -> Result<()> {
        let geometry = &self.geometry;
        let dims = if along { geometry.output_dims() } else { geometry.input_dims() };
        let destination = Destination {
            output: result,
            bias: bias.map(Tensor::storage),
            gain,
            residual,
            residual_is_last,
            activation,
            ..Destination::plain(result.storage, dims)
        };
        let (convolution, weight) = (self.convolution(), weight.storage());
        match along {
            true => convolution.forward(call, source, Filter::of(weight, geometry), destination),
            false => convolution.backward_input(call, source, weight, destination),
        }
    }

    /// The same, into a new tensor.
    fn applied(
        &self,
        call: Call<'_>,
        along: bool,
        source: &Tensor,
        weight: &Tensor,
        epilogue: Epilogue<'_>,
    ) -> Result<Tensor> {
        let shape = if along { self.geometry.output_shape() } else { self.geometry.input_shape() };
        let result = call.output(&shape, DType::F32)?;
        let ends = [source, &result].map(|tensor| tensor.storage().into());
        self.apply(call, along, ends, weight, epilogue)?;
        Ok(result)
    }

    fn check_forward(
        &self,
        call: Call<'_>,
        input: &Tensor,
        weight: &Tensor,
        bias: Option<&Tensor>,
    ) -> Result<()> {
        call.expect("input", input, DType::F32)?;
        call.expect("weight", weight, DType::F32)?;
        let channels = &self.output_shape()[1..2];
        bias.map_or(Ok(()), |bias| call.expect_shape("bias", bias, channels, "the output channels"))
    }

    /// The forward pass with no gradient, between parts of tensors. `output` is a range of channels,
    /// and the caller has checked its shape and the residual's. A part that the kernels cannot reach
    /// where it lies goes through a copy.
    #[allow(dead_code, reason = "only models join their results in place")]
    pub fn infer(
        &self,
        call: Call<'_>,
        input: &Part,
        weight: &Tensor,
        tail: Tail<'_>,
        output: &Part,
    ) -> Result<()> {
        self.check_forward(call, input.whole(), weight, tail.bias)?;
        let (groups, joined) = (self.geometry.groups, output.whole());
        let Some(result) = Channels::of(output, groups) else {
            let apart = Part::from(&call.output(&self.output_shape(), DType::F32)?);
            self.infer(call, input, weight, tail, &apart)?;
            return copy_into(call, joined, 1, &[(output.extents()[1].start, apart)]);
        };
        let Some(source) = Channels::of(input, groups).filter(|_| !input.lies_in(joined)) else {
            return self.infer(call, &input.copied(call)?, weight, tail, output);
        };
        let mut residual = None;
        if let Some(part) = tail.residual {
            call.expect("residual", part.whole(), DType::F32)?;
            // A box from the residual to the output cannot be cut, so one binding must hold it.
            let limits = call.gpu.limits();
            let is_bound = 4 * joined.len() as u64 <= limits.binding_bytes.min(limits.buffer_bytes);
            residual = Channels::of(part, groups).filter(|_| is_bound || !part.lies_in(joined));
            if residual.is_none() {
                let tail = Tail { residual: Some(&part.copied(call)?), ..tail };
                return self.infer(call, input, weight, tail, output);
            }
        }
        let (Tail { bias, gain, residual_is_last, .. }, activation) =
            (tail, self.settings.activation);
        let epilogue = Epilogue { bias, gain, residual, residual_is_last, activation };
        self.apply(call, !self.transposed, [source, result], weight, epilogue)
    }

    pub fn forward(
        self,
        call: Call<'_>,
        input: &Tensor,
        weight: &Tensor,
        bias: Option<&Tensor>,
        residual: Option<&Tensor>,
    ) -> Result<Tensor> {
        self.check_forward(call, input, weight, bias)?;
        let (shape, activation) = (self.output_shape(), self.settings.activation);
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
        let residual = residual.map(|residual| residual.storage().into());
        let epilogue = Epilogue { bias, residual, activation, ..Epilogue::NONE };
        let output = self.applied(call, !self.transposed, input, weight, epilogue)?;

        if !is_tracked {
            return Ok(output);
        }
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
        self.applied(call, self.transposed, gradient, weight, Epilogue::NONE)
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

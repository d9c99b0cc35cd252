//! The linear layer, dropout and PReLU.

use super::Builder;
use super::builder::{Affine, Layer, weight_and_bias};
use crate::gpu::Call;
use crate::nn::parameters::Initial;
use crate::nn::{Parameter, Parameters, Pass};
use crate::ops::random::{Key, dropout};
use crate::{DType, Result, Tensor, ops};

/// [`ops::linear`] with weights of its own: PyTorch's `Linear`. Clones share them.
#[derive(Clone, Debug)]
pub struct Linear {
    affine: Affine,
}

impl Layer for Linear {
    type Options = ();
}

impl Builder<Linear> {
    /// Adds the weights to `scope`.
    pub fn build(self, scope: &Parameters) -> Result<Linear> {
        let call = Call::new("Linear::build", scope.gpu());
        let weight = self.initial_weight(call, scope, &[self.outputs, self.inputs])?;
        Ok(Linear { affine: self.register(call, scope, &weight)? })
    }
}

impl Linear {
    /// Starts describing a layer from `inputs` to `outputs` features.
    pub fn builder(inputs: usize, outputs: usize) -> Builder<Self> {
        Builder::new(inputs, outputs, [1, 1], ())
    }

    weight_and_bias!("[outputs, inputs]");

    /// From `[.., inputs]` to `[.., outputs]`.
    pub fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        let (weight, bias) = self.affine.tensors(pass);
        ops::linear(input, &weight, bias.as_ref())
    }
}

/// In training, zeros elements at random and divides the rest by the chance of staying.
/// A dropped element is zero even if it was NaN.
#[derive(Clone, Debug)]
pub struct Dropout {
    name: String,
    probability: f64,
}

impl Dropout {
    /// A layer that drops each element with `probability`. Its mask follows from the pass's seed
    /// and the name of `scope`, so give each dropout layer a scope of its own.
    pub fn new(scope: &Parameters, probability: impl Into<f64>) -> Result<Self> {
        let probability = probability.into();
        if !(0.0..=1.0).contains(&probability) {
            return Err(Call::new("Dropout::new", scope.gpu())
                .bad_argument(format!("probability is {probability:?}, but must be from 0 to 1")));
        }
        Ok(Self { name: scope.full_name(""), probability })
    }

    /// A tensor of the same shape. In inference it is `input` itself.
    pub fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        let call = Call::new("dropout", input.gpu());
        call.expect("input", input, DType::F32)?;
        match pass.seed().filter(|_| self.probability > 0.0) {
            Some(seed) => dropout(call, input, self.probability, Key(seed).named(&self.name)),
            None => Ok(input.clone()),
        }
    }
}

/// [`ops::prelu`] with slopes of its own: PyTorch's `PReLU`. Clones share them.
#[derive(Clone, Debug)]
pub struct Prelu {
    weight: Parameter,
}

impl Prelu {
    /// Adds to `scope` a slope of 0.25 for each of the `channels`, or one for all if that is 1.
    pub fn new(scope: &Parameters, channels: usize) -> Result<Self> {
        let call = Call::new("Prelu::new", scope.gpu());
        let [weight] =
            scope.add(call, [Initial::weight("weight", &call.filled(&[channels], 0.25f32)?)])?;
        Ok(Self { weight })
    }

    /// The parameter `weight`, of shape `[channels]`.
    pub fn weight(&self) -> &Parameter {
        &self.weight
    }

    /// From `[N, channels, ..]` to the same shape.
    pub fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        ops::prelu(input, &self.weight.tensor(pass))
    }
}

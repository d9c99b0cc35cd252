//! What the layers with a weight and a bias have in common.

use std::fmt::Debug;

use crate::gpu::Call;
use crate::nn::parameters::Initial;
use crate::nn::{Init, Parameter, Parameters, Pass};
use crate::{Result, Tensor};

/// A [`Conv`](super::Conv), [`ConvTranspose`](super::ConvTranspose) or [`Linear`](super::Linear)
/// that is yet to be built.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder<L: Layer> {
    pub(super) inputs: usize,
    pub(super) outputs: usize,
    pub(super) kernel: [usize; 2],
    pub(super) options: L::Options,
    pub(super) is_bilinear: bool,
    weight: Option<Init>,
    bias: Option<Init>,
    has_bias: bool,
}

/// A layer that has a builder. Users cannot name this trait, so it is free to change.
pub trait Layer: Clone {
    /// Those of its operator.
    type Options: Copy + Debug;
}

impl<L: Layer> Copy for Builder<L> {}

impl<L: Layer> Builder<L> {
    pub(super) fn new(
        inputs: usize,
        outputs: usize,
        kernel: [usize; 2],
        options: L::Options,
    ) -> Self {
        let (weight, bias) = (None, None);
        Self { inputs, outputs, kernel, options, is_bilinear: false, weight, bias, has_bias: true }
    }

    /// How the weight starts. The bias then starts at zero, unless [`bias`](Self::bias) says
    /// otherwise. By default both are [`Init::FanIn`], as in PyTorch.
    pub fn init(self, init: Init) -> Self {
        Self { weight: Some(init), is_bilinear: false, ..self }
    }

    /// How the bias starts.
    pub fn bias(self, init: Init) -> Self {
        Self { bias: Some(init), has_bias: true, ..self }
    }

    /// Leaves the bias out, as before a batch norm.
    pub fn no_bias(self) -> Self {
        Self { has_bias: false, ..self }
    }

    /// The inputs and the outputs in each of `groups`.
    pub(super) fn per_group(&self, call: Call<'_>, groups: usize) -> Result<[usize; 2]> {
        let Self { inputs, outputs, kernel, .. } = *self;
        if groups == 0 || inputs % groups != 0 || outputs % groups != 0 {
            return Err(call.bad_argument(format!(
                "{groups} groups must divide both {inputs} input and {outputs} output channels"
            )));
        }
        if kernel.contains(&0) {
            return Err(
                call.bad_argument(format!("the kernel is {kernel:?}, but must be at least 1×1"))
            );
        }
        Ok([inputs / groups, outputs / groups])
    }

    pub(super) fn initial_weight(
        &self,
        call: Call<'_>,
        scope: &Parameters,
        shape: &[usize],
    ) -> Result<Tensor> {
        self.weight.unwrap_or_default().tensor(call, shape, shape, scope.key("weight"))
    }

    /// Adds `weight` and its bias to `scope`.
    pub(super) fn register(
        &self,
        call: Call<'_>,
        scope: &Parameters,
        weight: &Tensor,
    ) -> Result<Affine> {
        if !self.has_bias {
            let [weight] = scope.add(call, [Initial::weight("weight", weight)])?;
            return Ok(Affine { weight, bias: None });
        }
        let has_explicit_init = self.weight.is_some() || self.is_bilinear;
        let init =
            self.bias.unwrap_or(if has_explicit_init { Init::Constant(0.0) } else { Init::FanIn });
        let bias = init.tensor(call, &[self.outputs], weight.shape(), scope.key("bias"))?;
        let [weight, bias] =
            scope.add(call, [Initial::weight("weight", weight), Initial::weight("bias", &bias)])?;
        Ok(Affine { weight, bias: Some(bias) })
    }
}

#[derive(Clone, Debug)]
pub(super) struct Affine {
    pub weight: Parameter,
    pub bias: Option<Parameter>,
}

impl Affine {
    pub fn tensors(&self, pass: Pass) -> (Tensor, Option<Tensor>) {
        (self.weight.tensor(pass), self.bias.as_ref().map(|bias| bias.tensor(pass)))
    }
}

/// The accessors of a layer with a field `affine`.
macro_rules! weight_and_bias {
    ($shape:literal) => {
        #[doc = concat!("The parameter `weight`, of shape `", $shape, "`.")]
        pub fn weight(&self) -> &$crate::nn::Parameter {
            &self.affine.weight
        }

        /// The parameter `bias`, of shape `[outputs]`.
        pub fn bias(&self) -> Option<&$crate::nn::Parameter> {
            self.affine.bias.as_ref()
        }
    };
}
pub(super) use weight_and_bias;

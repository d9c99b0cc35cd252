//! The convolution layer, and the batch norm that may be fused into it.

use std::sync::{Arc, Mutex};

use super::builder::{Affine, Layer, weight_and_bias};
use super::{BatchNorm, Builder};
use crate::gpu::{Call, recording};
use crate::nn::{Parameter, Parameters, Pass};
use crate::ops::{self, Activation, Conv2d, Size2d};
use crate::sync::lock;
use crate::{Result, Tensor};

/// [`ops::conv2d`] with weights of its own: PyTorch's `Conv2d`. Clones share them.
#[derive(Clone, Debug)]
pub struct Conv {
    affine: Affine,
    options: Conv2d<'static>,
    norm: Option<BatchNorm>,
    folded: Arc<Mutex<Option<Folded>>>,
}

/// A weight and a bias with the norm folded in, and the versions of what they were made from.
#[derive(Debug)]
struct Folded {
    versions: Vec<u64>,
    weight: Tensor,
    bias: Tensor,
}

impl Layer for Conv {
    type Options = Conv2d<'static>;
}

impl Builder<Conv> {
    /// The stride, padding, dilation, groups and activation.
    pub fn options(mut self, options: Conv2d<'static>) -> Self {
        self.options = options;
        self
    }

    /// Adds the weights to `scope`.
    pub fn build(self, scope: &Parameters) -> Result<Conv> {
        let call = Call::new("Conv::build", scope.gpu());
        let ([inputs, _], [rows, columns]) =
            (self.per_group(call, self.options.group_count())?, self.kernel);
        let weight = self.initial_weight(call, scope, &[self.outputs, inputs, rows, columns])?;
        let affine = self.register(call, scope, &weight)?;
        Ok(Conv { affine, options: self.options, norm: None, folded: Arc::default() })
    }
}

impl Conv {
    /// Starts describing a layer from `inputs` to `outputs` channels.
    pub fn builder(inputs: usize, outputs: usize, kernel: impl Into<Size2d>) -> Builder<Self> {
        Builder::new(inputs, outputs, kernel.into().0, Conv2d::new())
    }

    weight_and_bias!("[outputs, inputs / groups, R, S]");

    /// Puts `norm` after the convolution, before the residual and the activation.
    ///
    /// Whenever the norm uses its running statistics, it is folded into the weights, and all four
    /// steps are one convolution. While nothing in the layer is being trained, the folded copy is
    /// kept until a parameter changes. It takes as much memory as the weight.
    pub fn with_norm(self, norm: BatchNorm) -> Result<Self> {
        let (weight, name) = (self.weight().value(), self.weight().name());
        let call = Call::new("Conv::with_norm", weight.gpu());
        if self.norm.is_some() {
            return Err(
                call.bad_argument(format!("the layer of {name:?} has a batch norm already"))
            );
        }
        let scale = &norm.parameters()[0];
        call.expect_shape(scale.name(), &scale.value(), &weight.shape()[..1], name)?;
        Ok(Self { norm: Some(norm), folded: Arc::default(), ..self })
    }

    /// From `[N, inputs, H, W]` to `[N, outputs, H′, W′]`.
    pub fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        self.run(input, None, pass)
    }

    /// As [`forward`](Self::forward), adding `residual` before the activation.
    pub fn forward_with_residual(
        &self,
        input: &Tensor,
        residual: &Tensor,
        pass: Pass,
    ) -> Result<Tensor> {
        self.run(input, Some(residual), pass)
    }

    fn run(&self, input: &Tensor, residual: Option<&Tensor>, pass: Pass) -> Result<Tensor> {
        // In a forked child, the lock on `folded` may be held for good.
        input.gpu().ensure_alive()?;
        let (weight, bias) = match &self.norm {
            None => self.affine.tensors(pass),
            Some(norm) if norm.uses_batch(pass) => {
                lock(&self.folded).take();
                let (weight, bias) = self.affine.tensors(pass);
                let plain = self.options.activation(Activation::Identity);
                let sums = ops::conv2d(input, &weight, bias.as_ref(), plain)?;
                return norm.forward_fused(&sums, residual, self.options.fused_activation(), pass);
            }
            Some(norm) => self.fold(norm, pass).map(|(weight, bias)| (weight, Some(bias)))?,
        };
        let options = residual.map_or(self.options, |residual| self.options.residual(residual));
        ops::conv2d(input, &weight, bias.as_ref(), options)
    }

    fn fold(&self, norm: &BatchNorm, pass: Pass) -> Result<(Tensor, Tensor)> {
        let sources = || norm.parameters().iter().chain([self.weight()]).chain(self.bias());
        let fold = || {
            let (weight, bias) = self.affine.tensors(pass);
            norm.fold(&weight, bias.as_ref(), pass)
        };
        if pass.is_training() && sources().any(Parameter::is_trained) {
            lock(&self.folded).take();
            return fold();
        }
        let versions: Vec<_> = sources().map(|source| source.state().version).collect();
        let mut cached = lock(&self.folded);
        let folded = match cached.take().filter(|folded| folded.versions == versions) {
            Some(folded) => folded,
            // A plan takes the folded weights for constants, and notices when their sources change.
            None => recording::unrecorded(fold).map(|(weight, bias)| Folded {
                versions,
                weight,
                bias,
            })?,
        };
        let Folded { weight, bias, .. } = cached.insert(folded);
        Ok((weight.clone(), bias.clone()))
    }
}

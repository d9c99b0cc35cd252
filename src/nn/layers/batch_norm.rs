//! The batch norm layer.

use crate::gpu::Call;
use crate::nn::gradients::Observation;
use crate::nn::parameters::Initial;
use crate::nn::{Parameter, Parameters, Pass};
use crate::ops::normalize::{Affine, Statistics, values_per_channel};
use crate::ops::{self, Activation, BatchNormStats};
use crate::{DType, Result, Tensor};

/// PyTorch's `BatchNorm1d`, `2d` and `3d`. Clones share their weights.
///
/// In inference it normalises by the running statistics. In training it normalises by the batch's
/// mean and variance, and a batch with one value in each channel is an error, as in PyTorch.
///
/// A forward pass changes nothing. The batch's statistics travel with the gradients, and the
/// optimiser's step moves the running ones, once for each use of the layer that the loss depends
/// on. So a skipped step leaves them as they were.
///
/// | Frozen | Effect in training |
/// |---|---|
/// | The whole layer | torchvision's `FrozenBatchNorm2d` |
/// | `running_mean` or `running_var` | It uses the running statistics, and trains `weight` and `bias` |
/// | `weight` and `bias` | It uses and records the batch's statistics |
#[derive(Clone, Debug)]
pub struct BatchNorm {
    /// `weight`, `bias`, `running_mean` and `running_var`.
    parameters: [Parameter; 4],
    epsilon: f64,
    momentum: f64,
}

impl BatchNorm {
    /// Adds `weight`, `bias`, `running_mean` and `running_var`, each `[channels]`, to `scope`.
    pub fn new(scope: &Parameters, channels: usize) -> Result<Self> {
        let call = Call::new("BatchNorm::new", scope.gpu());
        let (zeros, ones) = (call.filled(&[channels], 0.0f32)?, call.filled(&[channels], 1.0f32)?);
        let tensors = [
            Initial::weight("weight", &ones),
            Initial::weight("bias", &zeros),
            Initial::buffer("running_mean", &zeros),
            Initial::buffer("running_var", &ones),
        ];
        Ok(Self { parameters: scope.add(call, tensors)?, epsilon: 1e-5, momentum: 0.1 })
    }

    /// What is added to the variance. The default is 1e-5.
    #[must_use]
    pub fn epsilon(self, epsilon: impl Into<f64>) -> Self {
        Self { epsilon: epsilon.into(), ..self }
    }

    /// A batch's weight in the new running statistics. The default is 0.1.
    #[must_use]
    pub fn momentum(self, momentum: impl Into<f64>) -> Self {
        Self { momentum: momentum.into(), ..self }
    }

    /// Freezes or unfreezes its weights and statistics, as [`Parameters::freeze`] on its scope
    /// does, and so for its clones too.
    #[must_use]
    pub fn frozen(self, frozen: bool) -> Self {
        self.parameters.iter().for_each(|parameter| parameter.set_frozen(frozen));
        self
    }

    /// From `[N, channels, ..]` to the same shape. An empty batch leaves the statistics as they are.
    pub fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        self.forward_fused(input, None, Activation::Identity, pass)
    }

    pub(super) fn parameters(&self) -> &[Parameter; 4] {
        &self.parameters
    }

    pub(super) fn uses_batch(&self, pass: Pass) -> bool {
        pass.is_training() && !self.parameters[2..].iter().any(Parameter::is_frozen)
    }

    pub(super) fn fold(
        &self,
        weight: &Tensor,
        bias: Option<&Tensor>,
        pass: Pass,
    ) -> Result<(Tensor, Tensor)> {
        let [scale, shift, mean, variance] = self.tensors(pass);
        let stats = BatchNormStats::new(&scale, &shift, &mean, &variance).epsilon(self.epsilon);
        ops::fold_batch_norm(weight, bias, stats)
    }

    /// Normalises, adds `residual`, and activates.
    pub(super) fn forward_fused(
        &self,
        input: &Tensor,
        residual: Option<&Tensor>,
        activation: Activation,
        pass: Pass,
    ) -> Result<Tensor> {
        let [scale, shift, mean, variance] = self.tensors(pass);
        let call = Call::new("batch_norm", scale.gpu());
        self.check(call, input, pass)?;
        if let Some(residual) = residual {
            call.expect_shape("residual", residual, input.shape(), "the output")?;
        }
        let statistics = match self.uses_batch(pass) {
            true => Statistics::of_batch(call, input)?,
            false => Statistics { mean, variance, is_of_batch: false },
        };
        let has_relu = activation == Activation::Relu;
        let affine = Affine { scale: &scale, shift: &shift, residual, has_relu };
        let output = statistics.clone().normalize(call, input, self.epsilon as f32, affine)?;
        let output = self.observe(output, statistics);
        match activation.unfused() {
            Some(function) => function.apply(call.op, &output),
            None => Ok(output),
        }
    }

    fn tensors(&self, pass: Pass) -> [Tensor; 4] {
        self.parameters.each_ref().map(|parameter| parameter.tensor(pass))
    }

    /// Leaves a batch's statistics in the graph, for the optimiser's step.
    fn observe(&self, output: Tensor, statistics: Statistics) -> Tensor {
        if !statistics.is_of_batch || output.is_empty() {
            return output;
        }
        let (count, [.., mean, variance]) =
            (values_per_channel(output.shape()) as f64, &self.parameters);
        let seen = |statistic: &Parameter, value, correction: f64| Observation {
            statistic: statistic.clone(),
            value,
            factors: [1.0 - self.momentum, self.momentum * correction],
        };
        // The running variance is the unbiased one.
        (output.with_note(seen(mean, statistics.mean, 1.0))).with_note(seen(
            variance,
            statistics.variance,
            count / (count - 1.0),
        ))
    }

    fn check(&self, call: Call<'_>, input: &Tensor, pass: Pass) -> Result<()> {
        let Self { parameters: [scale, ..], epsilon, momentum } = self;
        let (name, channels, shape) = (scale.name(), scale.value().len(), input.shape());
        call.expect("input", input, DType::F32)?;
        if shape.get(1) != Some(&channels) {
            return Err(call.bad_shape(format!(
                "{name:?} expects an input of [N, {channels}, ..], but input is {shape:?}"
            )));
        }
        if self.uses_batch(pass) && values_per_channel(shape) == 1 {
            return Err(call.bad_shape(format!(
                "input {shape:?} has one value in each channel, which has no variance to train \
                 {name:?} by; use a larger batch, or freeze the layer"
            )));
        }
        if !(0.0..=f32::MAX.into()).contains(epsilon) || !(0.0..=1.0).contains(momentum) {
            return Err(call.bad_argument(format!(
                "the layer of {name:?} has epsilon {epsilon:?} and momentum {momentum:?}, but \
                 epsilon must be finite and at least 0, and momentum from 0 to 1"
            )));
        }
        Ok(())
    }
}

//! The layer, group and instance norm layers. They act alike in training and in inference.

use crate::gpu::Call;
use crate::nn::module::impl_module;
use crate::nn::parameters::Initial;
use crate::nn::{Parameter, Parameters, Pass};
use crate::ops::normalize::check_groups;
use crate::ops::{self, Norm};
use crate::{Result, Tensor};

const EPSILON: f64 = 1e-5;

/// A weight that starts as ones, and a bias that starts as zeros.
#[derive(Clone, Debug)]
struct Affine {
    weight: Parameter,
    bias: Parameter,
}

impl Affine {
    fn new(call: Call<'_>, scope: &Parameters, shape: &[usize]) -> Result<Self> {
        let (ones, zeros) = (call.filled(shape, 1.0f32)?, call.filled(shape, 0.0f32)?);
        let [weight, bias] =
            scope.add(call, [Initial::weight("weight", &ones), Initial::weight("bias", &zeros)])?;
        Ok(Self { weight, bias })
    }

    fn tensors(&self, pass: Pass) -> [Tensor; 2] {
        [self.weight.tensor(pass), self.bias.tensor(pass)]
    }
}

/// [`ops::layer_norm`] with weights of its own: PyTorch's `LayerNorm`. Clones share them.
///
/// It keeps no statistics, so it acts alike in training and inference, at any batch size.
///
/// ```
/// use inbounds::nn::{LayerNorm, Parameters, Pass};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let norm = LayerNorm::new(&Parameters::new(&gpu, 7).scope("ln"), [3])?.epsilon(1e-6);
/// let output = norm.forward(&Tensor::full(&gpu, [2, 3], 9.0f32)?, Pass::inference())?;
/// assert_eq!(output.to_vec::<f32>()?, [0.0; 6]);
/// # Ok::<(), inbounds::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LayerNorm {
    affine: Affine,
    epsilon: f64,
}

impl LayerNorm {
    /// Adds `weight` and `bias`, each of `normalized_shape`, to `scope`.
    pub fn new(scope: &Parameters, normalized_shape: impl AsRef<[usize]>) -> Result<Self> {
        let call = Call::new("LayerNorm::new", scope.gpu());
        Ok(Self { affine: Affine::new(call, scope, normalized_shape.as_ref())?, epsilon: EPSILON })
    }

    /// What is added to the variance. The default is 1e-5.
    #[must_use]
    pub fn epsilon(self, epsilon: impl Into<f64>) -> Self {
        Self { epsilon: epsilon.into(), ..self }
    }

    /// From a shape that ends with `normalized_shape` to the same shape.
    pub fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        let [weight, bias] = self.affine.tensors(pass);
        let options = Norm::new().weight(&weight).bias(&bias).epsilon(self.epsilon);
        ops::layer_norm(input, weight.shape(), options)
    }
}

/// [`ops::group_norm`] with weights of its own: PyTorch's `GroupNorm`. Clones share them.
///
/// It keeps no statistics, so it acts alike in training and inference, at any batch size.
///
/// ```
/// use inbounds::nn::{GroupNorm, Parameters, Pass};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let parameters = Parameters::new(&gpu, 7);
/// let norm = GroupNorm::new(&parameters.scope("gn"), 4, 16)?;
/// let output = norm.forward(&Tensor::zeros(&gpu, [1, 16, 5, 5])?, Pass::training(0))?;
/// assert!(output.is_tracked() && parameters.all().contains_key("gn.weight"));
/// # Ok::<(), inbounds::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct GroupNorm {
    affine: Affine,
    groups: usize,
    epsilon: f64,
}

impl GroupNorm {
    /// Adds `weight` and `bias`, each `[channels]`, to `scope`. `groups` must divide `channels`.
    pub fn new(scope: &Parameters, groups: usize, channels: usize) -> Result<Self> {
        let call = Call::new("GroupNorm::new", scope.gpu());
        check_groups(call, groups, channels)?;
        Ok(Self { affine: Affine::new(call, scope, &[channels])?, groups, epsilon: EPSILON })
    }

    /// What is added to the variance. The default is 1e-5.
    #[must_use]
    pub fn epsilon(self, epsilon: impl Into<f64>) -> Self {
        Self { epsilon: epsilon.into(), ..self }
    }

    /// From `[N, channels, ..]` to the same shape.
    pub fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        let [weight, bias] = self.affine.tensors(pass);
        let options = Norm::new().weight(&weight).bias(&bias).epsilon(self.epsilon);
        ops::group_norm(input, self.groups, options)
    }
}

/// [`ops::instance_norm`] as a layer: PyTorch's `InstanceNorm1d`, `2d` and `3d`, without running
/// statistics. Clones share their weights, if they have any.
///
/// ```
/// use inbounds::nn::{InstanceNorm, Pass};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let grey = Tensor::full(&gpu, [1, 3, 2, 2], 0.5f32)?;
/// let output = InstanceNorm::new().forward(&grey, Pass::inference())?;
/// assert_eq!(output.to_vec::<f32>()?, [0.0; 12]);
/// # Ok::<(), inbounds::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct InstanceNorm {
    affine: Option<Affine>,
    epsilon: f64,
}

impl Default for InstanceNorm {
    fn default() -> Self {
        Self { affine: None, epsilon: EPSILON }
    }
}

impl InstanceNorm {
    /// A layer with no weights, as PyTorch's is by default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `weight` and `bias`, each `[channels]`, to `scope`: PyTorch's `affine=True`.
    pub fn affine(scope: &Parameters, channels: usize) -> Result<Self> {
        let call = Call::new("InstanceNorm::affine", scope.gpu());
        Ok(Self { affine: Some(Affine::new(call, scope, &[channels])?), epsilon: EPSILON })
    }

    /// What is added to the variance. The default is 1e-5.
    #[must_use]
    pub fn epsilon(self, epsilon: impl Into<f64>) -> Self {
        Self { epsilon: epsilon.into(), ..self }
    }

    /// From `[N, C, ..]` to the same shape.
    pub fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        let options = Norm::new().epsilon(self.epsilon);
        match self.affine.as_ref().map(|affine| affine.tensors(pass)) {
            Some([weight, bias]) => ops::instance_norm(input, options.weight(&weight).bias(&bias)),
            None => ops::instance_norm(input, options),
        }
    }
}

impl_module!(LayerNorm, GroupNorm, InstanceNorm);

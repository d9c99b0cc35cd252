//! Modules that run one after another.

use std::any::type_name;
use std::fmt;
use std::sync::Arc;

use super::module::impl_module;
use super::{Module, Pass};
use crate::{Result, Tensor};

/// Layers, activations and closures, each of which takes the output of the one before.
/// An empty one gives its input back. Clones share their weights.
///
/// The layers keep the names of the scopes that they were built in. To match the file of a PyTorch
/// `Sequential`, build each in the scope of its position.
///
/// ```
/// use inbounds::nn::{Conv, Linear, Parameters, Pass, Sequential};
/// use inbounds::ops::{self, Activation};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let parameters = Parameters::new(&gpu, 7);
/// let model = Sequential::new()
///     .append(Conv::builder(3, 8, 3).build(&parameters.scope(0))?)
///     .append(Activation::Relu)
///     .append_fn(|features| ops::mean(features, [2, 3]))
///     .append(Linear::builder(8, 10).build(&parameters.scope(3))?);
///
/// let logits = model.forward(&Tensor::zeros(&gpu, [2, 3, 8, 8])?, Pass::inference())?;
/// assert_eq!(logits.shape(), [2, 10]);
/// # Ok::<(), inbounds::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Sequential {
    stages: Vec<Stage>,
}

type Forward = dyn Fn(&Tensor, Pass) -> Result<Tensor> + Send + Sync;

#[derive(Clone)]
struct Stage {
    type_name: &'static str,
    forward: Arc<Forward>,
}

impl Sequential {
    /// One with no modules yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a layer, an [`Activation`](crate::ops::Activation) or another `Sequential` at the end.
    pub fn append<M: Module + Send + Sync + 'static>(self, module: M) -> Self {
        self.with_stage(type_name::<M>(), Arc::new(move |input, pass| module.forward(input, pass)))
    }

    /// Adds a closure, or a function such as [`ops::sigmoid`](crate::ops::sigmoid), at the end.
    pub fn append_fn<F>(self, function: F) -> Self
    where
        F: Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static,
    {
        self.with_stage(type_name::<F>(), Arc::new(move |input, _| function(input)))
    }

    /// As [`append_fn`](Self::append_fn), for a closure that runs layers and so needs the pass.
    pub fn append_fn_with_pass<F>(self, function: F) -> Self
    where
        F: Fn(&Tensor, Pass) -> Result<Tensor> + Send + Sync + 'static,
    {
        self.with_stage(type_name::<F>(), Arc::new(function))
    }

    /// Runs the modules in order, and stops at the first error.
    pub fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        self.stages.iter().try_fold(input.clone(), |input, stage| (stage.forward)(&input, pass))
    }

    fn with_stage(mut self, type_name: &'static str, forward: Arc<Forward>) -> Self {
        self.stages.push(Stage { type_name, forward });
        self
    }
}

impl_module!(Sequential);

impl fmt::Debug for Sequential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.stages.iter().map(|stage| stage.type_name).collect();
        write!(f, "Sequential({})", names.join(", "))
    }
}

//! The trait of everything that maps one tensor to one.

use std::sync::Arc;

use super::Pass;
use crate::ops::{self, Activation};
use crate::{Result, Tensor};

/// A layer, an [`Activation`] or a whole network that maps one tensor to one.
///
/// Its weights live in the [`Parameters`](super::Parameters) that it was built with, so `forward`
/// is all there is to write.
///
/// ```
/// use inbounds::nn::{Linear, Module, Parameters, Pass};
/// use inbounds::{Gpu, Result, Tensor, ops};
///
/// struct Residual<M>(M);
///
/// impl<M: Module> Module for Residual<M> {
///     fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
///         ops::add(input, &self.0.forward(input, pass)?)
///     }
/// }
///
/// let gpu = Gpu::new()?;
/// let block = Residual(Linear::builder(4, 4).build(&Parameters::new(&gpu, 7))?);
/// let output = block.forward(&Tensor::zeros(&gpu, [2, 4])?, Pass::inference())?;
/// assert_eq!(output.shape(), [2, 4]);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub trait Module {
    /// The output for `input`. Hand `pass` on to every layer inside.
    fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor>;
}

/// Implements [`Module`] for layers by their inherent `forward`, which needs no import.
macro_rules! impl_module {
    ($($layer:ty),+) => {$(
        impl $crate::nn::Module for $layer {
            fn forward(
                &self,
                input: &$crate::Tensor,
                pass: $crate::nn::Pass,
            ) -> $crate::Result<$crate::Tensor> {
                <$layer>::forward(self, input, pass)
            }
        }
    )+};
}
pub(super) use impl_module;

impl Module for Activation {
    fn forward(&self, input: &Tensor, _: Pass) -> Result<Tensor> {
        match (self.unfused(), self) {
            (Some(function), _) => function.apply("Activation::forward", input),
            (None, Self::Relu) => ops::relu(input),
            (None, _) => Ok(input.clone()),
        }
    }
}

impl<M: Module + ?Sized> Module for &M {
    fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        M::forward(self, input, pass)
    }
}

impl<M: Module + ?Sized> Module for Box<M> {
    fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        M::forward(self, input, pass)
    }
}

impl<M: Module + ?Sized> Module for Arc<M> {
    fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        M::forward(self, input, pass)
    }
}

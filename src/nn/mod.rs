//! What networks need besides operators: named weights, layers, optimisers and their files. Names,
//! layouts and formulas are PyTorch's. The losses are in [`ops`](crate::ops).
//!
//! [`Parameters`] holds a model's weights, and each layer is built in a scope of it. A model is
//! written once, and its [`Pass`] says whether a run trains or infers. An [`Optimizer`] updates the
//! weights, and a [`Checkpoint`] saves both.
//!
//! ```
//! use inbounds::nn::{Linear, Optimizer, Parameters, Pass, Sgd};
//! use inbounds::{Gpu, Tensor, ops};
//!
//! let gpu = Gpu::new()?;
//! let parameters = Parameters::new(&gpu, 7);
//! let layer = Linear::builder(1, 1).build(&parameters.scope("fc"))?;
//! let mut optimizer = Optimizer::sgd(&parameters, Sgd::new(0.1))?;
//!
//! // Gradient descent on the square of the output.
//! let x = Tensor::full(&gpu, [1, 1], 1.0f32)?;
//! for step in 0..20 {
//!     let y = layer.forward(&x, Pass::training(step))?;
//!     let loss = ops::linear(&y, &y, None)?;
//!     let report = optimizer.step(parameters.gradients(&loss.backward()?)?)?;
//!     assert!(report.skipped.is_none());
//! }
//! assert!(layer.forward(&x, Pass::inference())?.to_scalar::<f32>()?.abs() < 1e-3);
//! # Ok::<(), inbounds::Error>(())
//! ```
//!
//! To train on several devices, see [`NamedGradients::average`].

mod checkpoint;
mod gradients;
mod init;
mod layers;
mod load;
mod load_report;
mod module;
mod optimizer;
mod parameter;
mod parameters;
mod pass;
mod save;
mod sequential;
mod weights;

pub use checkpoint::Checkpoint;
pub use gradients::NamedGradients;
pub use init::Init;
pub use layers::{
    BatchNorm, Builder, Conv, ConvTranspose, Crf, Dropout, GroupNorm, InstanceNorm, LayerNorm,
    Linear, Prelu,
};
pub use load_report::{LoadReport, Mismatch};
pub use module::Module;
pub use optimizer::{AdamW, Optimizer, Sgd, Skipped, Step};
pub use parameter::Parameter;
pub use parameters::Parameters;
pub use pass::Pass;
pub use save::save_tensors;
pub use sequential::Sequential;
pub use weights::Weights;

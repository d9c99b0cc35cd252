//! Detection and segmentation networks on any GPU. Every call gives the right result or a typed
//! [`Error`].
//!
//! Open a [`Gpu`], put data in a [`Tensor`], and call the functions of [`ops`]. Most record work
//! and return at once; reading a tensor waits for it. A call that waits for another reason, such as
//! [`ops::nms`], says so.
//!
//! ```
//! use inbounds::{Gpu, Tensor, ops};
//!
//! let gpu = Gpu::new()?;
//! let values = Tensor::from_slice(&gpu, [3], &[-1.0f32, 0.5, 2.0])?;
//! assert_eq!(ops::relu(&values)?.to_vec::<f32>()?, [0.0, 0.5, 2.0]);
//! # Ok::<(), inbounds::Error>(())
//! ```
//!
//! [`nn`] trains models, and [`detection`] has anchors, matching and proposals. [`frame`] turns
//! video frames into tensors, and [`custom`] runs your own WGSL. With the feature `onnx`, the
//! module of that name runs ONNX models, and with `vision`, that one finds objects in photos. With
//! `train`, `data` reads labelled photos, and `train` fits one of the [`models`] to them.

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod custom;
#[cfg(feature = "train")]
pub mod data;
pub mod detection;
mod error;
#[doc(hidden)]
pub mod files;
pub mod frame;
mod gpu;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod methods;
pub mod models;
pub mod nn;
mod notice;
#[cfg(feature = "onnx")]
pub mod onnx;
pub mod ops;
mod plan;
mod sync;
mod tensor;
#[cfg(feature = "train")]
pub mod train;
#[doc(hidden)]
pub mod variants;
#[cfg(feature = "vision")]
pub mod vision;
#[cfg(feature = "wgpu-31")]
pub mod wgpu_31;

pub use error::{CustomError, Error, Result};
pub use gpu::{AdapterInfo, AdapterKind, Backend, Gpu, GpuOptions, Limits, MemoryUsage, Precision};
pub use gpu::{CallTime, Clock, KernelTime, OperatorTime, Profile};
pub use methods::{Axes, Axis, RightOperand, Sizes};
pub use plan::Plan;
pub use tensor::{DType, Element, Gradients, Readback, Tensor};

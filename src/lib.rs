//! Convolution, ROI pooling and NMS on any GPU. Every call gives the right result or a typed
//! [`Error`].

pub mod custom;
mod error;
pub mod frame;
mod gpu;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
pub mod nn;
mod notice;
pub mod ops;
mod sync;
mod tensor;

pub use error::{Error, Result};
#[cfg(feature = "wgpu-31")]
pub use gpu::wgpu_31;
pub use gpu::{AdapterInfo, AdapterKind, Backend, Gpu, GpuOptions, Limits, MemoryUsage, Precision};
pub use gpu::{CallTime, Clock, KernelTime, OperatorTime, Profile};
pub use tensor::{DType, Element, Gradients, Readback, Tensor};

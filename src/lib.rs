//! Convolution, ROI pooling and NMS on any GPU. Every call gives the right result or a typed
//! [`Error`].

mod error;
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
pub use gpu::{AdapterInfo, AdapterKind, Backend, Gpu, GpuOptions, Limits, MemoryUsage};
pub use tensor::{DType, Element, Gradients, Readback, Tensor};

//! The operators.
//!
//! Each takes tensors of one device and returns a new one. It checks its arguments, records the
//! work and returns without waiting. If an input is [tracked](crate::Tensor::tracked), so is the
//! result. The `*_backward*` functions give the same gradients with no graph.

mod backward;
mod elementwise;
mod size;

pub use elementwise::{Activation, add, relu};
pub use size::{Padding, Size2d};

/// Every variant of every operator's kernels.
#[cfg(feature = "internals")]
pub(crate) fn kernels() -> Vec<crate::gpu::Kernel> {
    let mut kernels = Vec::new();
    kernels.extend(elementwise::kernels());
    kernels
}

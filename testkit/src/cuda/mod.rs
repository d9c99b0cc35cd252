//! The native baseline: the kernels of `shaders/cuda`, and cuDNN. The benchmarks time it on a card,
//! and the tests run it on a CPU shim.

pub mod conv;
pub mod cudnn;
pub mod driver;
pub mod geometry;
pub mod roi;

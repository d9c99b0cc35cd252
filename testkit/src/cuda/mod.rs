//! The native baseline: the kernels of `shaders/cuda`, cuDNN and cuBLAS. The benchmarks time it
//! on a card, and the tests run it on a CPU shim.

pub mod conv;
pub mod cublas;
pub mod cudnn;
pub mod driver;
pub mod geometry;
pub mod precision;
pub mod roi;

//! The native baseline: the kernels of `shaders/cuda`, cuDNN and cuBLAS. The benchmarks time it
//! on a card, and the tests run it on a CPU shim.
//!
//! | File in `shaders/cuda` | Holds |
//! |---|---|
//! | `gemm.cuh` | A matrix product through double-buffered shared memory, with up to 8×8 sums a thread |
//! | `conv.cu` | Implicit GEMM in three directions, with tiles of 128×128, 64×64 and 16×128, and a depthwise path. Any sum can be split, and a strided input gradient multiplies no zeros |
//! | `roi.cu` | Max and average ROI pooling, and ROI align. A block shares one box's bins among its channels, and the backward passes use atomics |
//!
//! They take stride, uneven padding, dilation, groups and bias. A tensor has fewer than 2²⁹
//! elements, and an ROI at most 64 bins a side. They use neither Winograd's method nor tensor cores.
//!
//! After changing one, run `scripts/ptx.sh` and commit the PTX, which [`driver`] embeds.

pub mod conv;
pub mod cublas;
pub mod cudnn;
pub mod driver;
pub mod geometry;
pub mod precision;
pub mod roi;

//! Hooks for this repository's own tests and benchmarks. Anything here may change or go.

use std::ops::Range;

use crate::{Gpu, Result};

/// The name and the WGSL of every kernel variant.
pub fn kernel_sources() -> Result<Vec<(String, String)>> {
    let kernels = crate::gpu::kernels().into_iter().chain(crate::ops::kernels());
    kernels.map(|kernel| Ok((kernel.to_string(), kernel.source()?))).collect()
}

/// How many pipelines `gpu` has compiled.
pub fn compiled_pipelines(gpu: &Gpu) -> usize {
    gpu.compiled_pipelines()
}

/// How many batches `gpu` has submitted.
pub fn submissions(gpu: &Gpu) -> u64 {
    gpu.submissions()
}

/// Makes the coming allocations with these numbers fail, counting from 0. Returns how many were
/// asked for since the last call.
pub fn fail_allocations(gpu: &Gpu, turns: Range<u64>) -> u64 {
    gpu.fail_allocations(turns)
}

/// Destroys the device, as a driver reset would.
pub fn lose_device(gpu: &Gpu) {
    gpu.destroy();
}

//! How the busiest kernels load and store quads: see `shaders/crf/stored.wgsl`.

use crate::gpu::{Call, Kernel};

/// The variant of `kernel` that suits the device. Both give the same bits.
pub(super) fn for_device(call: Call<'_>, kernel: Kernel) -> Kernel {
    kernel.with("wide", call.gpu.policy().wide_words)
}

pub(super) fn variants(kernel: Kernel) -> [Kernel; 2] {
    [0, 1].map(|wide| kernel.clone().with("wide", wide))
}

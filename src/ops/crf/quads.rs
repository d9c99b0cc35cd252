//! How the busiest kernels load and store quads: see `shaders/crf/stored.wgsl`.

use crate::AdapterKind;
use crate::gpu::{Call, Kernel};

/// The variant of `kernel` that suits the device. Both give the same bits.
pub(super) fn for_device(call: Call<'_>, kernel: Kernel) -> Kernel {
    let has_64_bits = call.gpu.abilities().broadcast_lanes == 8;
    let is_software = call.gpu.adapter().kind == AdapterKind::Software;
    // Under the checker, a software driver runs what a GPU would.
    kernel.with("wide", usize::from(has_64_bits && is_software && !call.gpu.is_checking()))
}

#[cfg(feature = "internals")]
pub(super) fn variants(kernel: Kernel) -> [Kernel; 2] {
    [0, 1].map(|wide| kernel.clone().with("wide", wide))
}

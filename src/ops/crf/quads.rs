//! How the busiest kernels share out the quads of a row, and how they load and store them: see
//! `row_part.wgsl`, `row_team.wgsl` and `stored.wgsl` in `shaders/crf`.

use crate::gpu::{Call, Kernel};

/// A CPU pays for every index that a lane loads, so there a lane takes a whole row of 24 labels.
const HELD_BY_CPU: usize = 6;

/// The most quads of one row that an invocation holds. On a card it is one, so that neighbouring
/// invocations touch neighbouring addresses.
pub(super) fn held(call: Call<'_>) -> usize {
    if call.is_coalesced() { 1 } else { HELD_BY_CPU }
}

fn variant(kernel: Kernel, coalesced: bool, wide: bool) -> Kernel {
    kernel.with("held_by_cpu", HELD_BY_CPU).with("coalesced", coalesced).with("wide", wide)
}

/// The variant of `kernel` that suits the device.
pub(super) fn for_device(call: Call<'_>, kernel: Kernel) -> Kernel {
    variant(kernel, call.is_coalesced(), call.gpu.policy().lanes.has_wide_words())
}

pub(super) fn variants(kernel: Kernel) -> [Kernel; 3] {
    [(true, false), (false, false), (false, true)]
        .map(|(coalesced, wide)| variant(kernel.clone(), coalesced, wide))
}

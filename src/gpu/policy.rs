//! All that differs between devices, as one value. Operators ask `gpu.policy()`, and never the
//! adapter's kind or name.
//!
//! | | GPU | Software driver |
//! |---|---|---|
//! | Convolution | Tiles in workgroup memory | A tile for each invocation, with broadcast weights |
//! | Matrix product | Square tiles in workgroup memory | A tile for each invocation, with broadcast rows and 64-bit words |
//! | ROI gradients, max ROI pooling | Wide workgroups, 32-bit words | Workgroups of one vector, 64-bit words |
//! | The sampler | Four channels for each invocation | 16 channels for each invocation, if there are more than four |
//! | Dense CRF | Four labels for each invocation | 24 labels for each invocation, in 64-bit words |
//! | Reductions, softmax, norms, scans, top-k | Several invocations share a line | One invocation for each run of a line |
//! | Pools and crops with wide windows | Several invocations share a window | One invocation for each window |
//! | Transposes, the radix sort | Through workgroup memory | Direct |
//! | Long sums | Many short parts | A few long parts |
//! | Long contiguous copies | A kernel | The driver |
//!
//! One invocation's loops may take 2¹⁹ steps, or 2¹⁷ on an integrated GPU, which should keep it
//! within a watchdog's time. They are held to 2¹⁵ under the checker, and on lavapipe before Mesa
//! 26, which may silently end them.
//!
//! A kernel may use `f16` where `Gpu::uses_half`, which also knows this thread's precision. One on
//! cooperative matrices first passes `ops::matrices::checked`, and may take its entry point from
//! `shared/cooperative.wgsl`.
//!
//! With the feature `internals`, `INBOUNDS_TEST_POLICY=card` or `software` gives every device that
//! policy. The tests of `tests/suite` take a card's unless it says otherwise.

use super::abilities::{Abilities, Matrices};
use super::limits::HARD_LOOP_STEPS;
use super::{AdapterInfo, AdapterKind, Lanes, Limits};

/// How one device works. It follows from what the device is and from the options, and never from
/// free memory or timing, so a plan built on it sums in the same order every time.
#[derive(Clone, Debug)]
pub(crate) struct Policy {
    pub limits: Limits,
    /// The most loop steps of an invocation whose work cannot be split.
    pub loop_cap: u64,
    /// The work that one loop step counts as, at the least, in filling a submission.
    pub step_work: u64,
    /// The bytes that plans may count on: the user's budget, or else the size of the heap.
    pub memory_bytes: u64,
    /// The most scratch that one step of a call should take.
    pub scratch_bytes: u64,
    /// Whether the driver holds up a submission until the one before has ended.
    pub submits_in_turn: bool,
    pub lanes: Lanes,
    /// Whether the device has `f16`. A call asks `Gpu::uses_half`, which knows if it is allowed.
    pub half: bool,
    /// The forms of the kernel on cooperative matrices, in the order in which to try them.
    pub matrices: Vec<Matrices>,
    pub kernels: KernelChoices,
}

/// What is fastest on one kind of processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KernelChoices {
    /// Each invocation of a convolution keeps its own tile, with no workgroup memory.
    pub direct_convolution: bool,
    /// Kernels whose invocations load the same values take workgroups of one SIMD vector, which
    /// loads them once.
    pub narrow_workgroups: bool,
    /// Neighbouring invocations touch neighbouring words, at the price of workgroup memory and
    /// barriers.
    pub coalesced: bool,
    /// The most keys of a merge sort. The radix sort does less work, in ten times the launches.
    pub merge_sort_keys: usize,
    /// The workgroups of a convolution that keep the device busy.
    pub filling_workgroups: usize,
    /// A weight gradient's sum is split until it has this many workgroups.
    pub gradient_workgroups: usize,
    /// It is also split into parts of this many pixels, which stay in the cache.
    pub cached_pixels: Option<usize>,
    /// The pixels in one part of a depthwise weight gradient's sum, and the most parts.
    pub depthwise_part_pixels: usize,
    pub depthwise_parts: usize,
    /// The terms in one part of a sum over a whole channel.
    pub channel_part_terms: usize,
    /// A contiguous copy of at least this many words is left to the driver.
    pub driver_copy_words: Option<usize>,
}

impl KernelChoices {
    /// These follow from how cards are built. None has been measured on one.
    const GPU: Self = Self {
        direct_convolution: false,
        narrow_workgroups: false,
        coalesced: true,
        merge_sort_keys: 1 << 15,
        filling_workgroups: 256,
        gradient_workgroups: 1024,
        cached_pixels: None,
        depthwise_part_pixels: 64,
        depthwise_parts: 256,
        channel_part_terms: 32,
        // Each such copy would end the compute pass.
        driver_copy_words: None,
    };

    /// Measured on lavapipe.
    const CPU: Self = Self {
        direct_convolution: true,
        narrow_workgroups: true,
        coalesced: false,
        merge_sort_keys: 1 << 12,
        gradient_workgroups: 16,
        cached_pixels: Some(2048),
        depthwise_part_pixels: 16,
        depthwise_parts: 8,
        channel_part_terms: 512,
        driver_copy_words: Some(1 << 13),
        ..Self::GPU
    };
}

/// The options that bear on a policy.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    /// The adapter's own, unless a test asks for another's policy.
    pub kind: AdapterKind,
    pub limits: Option<Limits>,
    pub memory_bytes: u64,
    pub check: bool,
}

impl Policy {
    pub(super) fn new(adapter: &AdapterInfo, abilities: Abilities, settings: Settings) -> Self {
        let Settings { kind, memory_bytes, check, .. } = settings;
        // The checker holds every device to the cap, so that any of them shows a loop past it.
        let is_capped = check || is_old_lavapipe(adapter);
        let own = with_time_limits(adapter.limits, kind, is_capped);
        let is_cpu = kind == AdapterKind::Software;
        let subgroup_size = if is_cpu { abilities.subgroup_size } else { 1 };
        // Mesa 22 and 25 take up to a minute to compile such a kernel, and 22 runs it slowly too.
        let in_place = subgroup_size == 8 && is_lavapipe(adapter) && !is_old_lavapipe(adapter);
        let limits = own.lowered_to(settings.limits.unwrap_or(own));
        Self {
            limits,
            step_work: limits.submission_work / submission_steps(kind),
            loop_cap: if is_capped { HARD_LOOP_STEPS } else { 2 * submission_steps(kind) },
            memory_bytes,
            scratch_bytes: (memory_bytes / 16).clamp(1024, 64 << 20),
            submits_in_turn: is_lavapipe(adapter),
            lanes: Lanes { subgroup_size, in_place },
            half: abilities.half,
            matrices: abilities.matrices,
            kernels: if is_cpu { KernelChoices::CPU } else { KernelChoices::GPU },
        }
    }

    /// The most scratch that one binding should take.
    pub fn bindable_bytes(&self) -> u64 {
        self.limits.binding_bytes.min(self.scratch_bytes)
    }
}

/// The limits of `adapter`, whose own hold only its sizes so far.
pub(super) fn limits_of(adapter: &AdapterInfo) -> Limits {
    with_time_limits(adapter.limits, adapter.kind, is_old_lavapipe(adapter))
}

fn with_time_limits(sizes: Limits, kind: AdapterKind, is_capped: bool) -> Limits {
    Limits {
        loop_steps: if is_capped { Limits::webgpu().loop_steps } else { submission_steps(kind) },
        // About a fifth of a second on the slowest devices of each kind; watchdogs allow two.
        submission_work: match kind {
            AdapterKind::Discrete => 1 << 35,
            AdapterKind::Software => 1 << 31,
            AdapterKind::Integrated | AdapterKind::Other => 1 << 32,
        },
        ..sizes
    }
}

/// The loop steps of one invocation that fill a submission. Each may wait for memory, so one long
/// loop can hold a GPU for long, although it is little work.
fn submission_steps(kind: AdapterKind) -> u64 {
    match kind {
        AdapterKind::Discrete | AdapterKind::Software => 1 << 19,
        AdapterKind::Integrated | AdapterKind::Other => 1 << 17,
    }
}

fn is_lavapipe(adapter: &AdapterInfo) -> bool {
    adapter.name.starts_with("llvmpipe")
}

/// Such a driver may silently end long loops. Mesa 22's does, and 26's does not.
fn is_old_lavapipe(adapter: &AdapterInfo) -> bool {
    let version = adapter.driver.split_once("Mesa ").and_then(|(_, rest)| rest.split_once('.'));
    let major = version.and_then(|(major, _)| major.parse::<u32>().ok());
    is_lavapipe(adapter) && major.is_none_or(|major| major < 26)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Backend;

    fn policy(name: &str, driver: &str, kind: AdapterKind, check: bool) -> Policy {
        let adapter = AdapterInfo {
            driver: driver.into(),
            ..AdapterInfo::named(name, Backend::Vulkan, kind)
        };
        let abilities = Abilities { subgroup_size: 8, half: false, matrices: Vec::new() };
        let settings = Settings { kind, limits: None, memory_bytes: 8 << 30, check };
        Policy::new(&adapter, abilities, settings)
    }

    #[test]
    fn only_lavapipe_gets_its_workarounds() {
        use AdapterKind::{Discrete, Integrated, Software};
        let llvmpipe = "llvmpipe (LLVM 15.0.6, 256 bits)";
        for (name, driver, kind, is_capped, in_turn) in [
            (llvmpipe, "llvmpipe Mesa 22.3.6 (LLVM 15.0.6)", Software, true, true),
            (llvmpipe, "llvmpipe Mesa 22.3.6 (LLVM 15.0.6)", Discrete, true, true),
            (llvmpipe, "", Software, true, true),
            (llvmpipe, "llvmpipe Mesa 26.0.1", Software, false, true),
            ("SwiftShader Device (Subzero)", "SwiftShader driver", Software, false, false),
            ("AMD Radeon RX 6800", "radv Mesa 22.3.6", Discrete, false, false),
            ("Apple M2", "", Integrated, false, false),
        ] {
            let policy = policy(name, driver, kind, false);
            assert_eq!(policy.loop_cap < 65_535, is_capped, "{name}, {driver}");
            assert_eq!(policy.limits.loop_steps < 65_535, is_capped, "{name}, {driver}");
            assert_eq!(policy.submits_in_turn, in_turn, "{name}");
            assert_eq!(policy.limits.sum_terms, Limits::webgpu().sum_terms, "{name}");
            assert_eq!(policy.kernels == KernelChoices::CPU, kind == Software, "{name}");
            assert_eq!(policy.lanes.broadcast(), kind == Software, "{name}");
            assert_eq!(policy.lanes.in_place, driver.contains("Mesa 26"), "{name}");
        }
    }

    #[test]
    fn the_checker_keeps_work_under_its_own_loop_limit() {
        let checked = policy("GeForce", "NVIDIA 580.1", AdapterKind::Discrete, true);
        assert!(checked.limits.loop_steps <= checked.loop_cap);
        assert_eq!(checked.loop_cap, HARD_LOOP_STEPS);
    }
}

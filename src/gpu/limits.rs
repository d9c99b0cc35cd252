//! The limits that work is cut to fit.

/// The alignment of binding offsets that every adapter accepts.
pub(super) const ALIGNMENT: u64 = 256;

/// Mesa 22's lavapipe silently ends all loops of an invocation after 65,535 iterations in total.
pub(crate) const HARD_LOOP_STEPS: u64 = 60_000;

/// The limits within which a device works. Tensors and work past them are split.
///
/// Pass lower ones to [`GpuOptions::limits`](crate::GpuOptions::limits) to see a program run as
/// it would on a smaller device, or to keep submissions short on a card that also drives a screen.
///
/// A submission's time is estimated from its work, and aims at a fifth of a second. On a device
/// that is too slow for its watchdog, lower `submission_work` and `loop_steps`.
///
/// One kernel's part of a call may take up to 2¹⁷ × `submission_work` multiply-adds, in up to 2¹⁸
/// launches. More is [`Error::TooLarge`](crate::Error::TooLarge).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most bytes that a kernel sees through one binding. At least 1,024.
    pub binding_bytes: u64,
    /// The most bytes in one buffer. At least 1,024.
    pub buffer_bytes: u64,
    /// The most workgroups along one dimension of a dispatch.
    pub workgroups_per_dimension: u32,
    /// The most workgroup memory that a kernel may use. At least 16 KiB.
    pub workgroup_memory_bytes: u32,
    /// The loop iterations of one invocation past which its work is split.
    pub loop_steps: u64,
    /// The work past which a submission is split, in multiply-adds or their equal in time.
    pub submission_work: u64,
    /// The terms past which an `f32` sum is ended and a fresh one begun. Accuracy depends on it:
    /// equal terms all round the same way, and 8,000 of them can be off by more than 10⁻⁴.
    pub sum_terms: u64,
}

impl Limits {
    /// WebGPU's default limits, which every supported adapter meets.
    pub const fn webgpu() -> Self {
        Self {
            binding_bytes: 128 << 20,
            buffer_bytes: 256 << 20,
            workgroups_per_dimension: 65_535,
            workgroup_memory_bytes: 16 << 10,
            loop_steps: 1 << 15,
            submission_work: 1 << 32,
            sum_terms: 5_400,
        }
    }

    /// A device's limits on sizes. Those on time are its policy's.
    pub(super) fn of_device(limits: &wgpu::Limits) -> Self {
        let own = Self {
            binding_bytes: limits.max_storage_buffer_binding_size,
            // Larger buffers gain nothing, and some drivers refuse them despite their stated limit.
            buffer_bytes: limits.max_buffer_size.min(1 << 30),
            workgroups_per_dimension: limits.max_compute_workgroups_per_dimension.min(65_535),
            workgroup_memory_bytes: limits.max_compute_workgroup_storage_size,
            ..Self::webgpu()
        };
        own.lowered_to(own)
    }

    /// The lower of each pair, rounded to what the runtime can use.
    pub(super) fn lowered_to(self, other: Self) -> Self {
        let bytes = |a: u64, b: u64| a.min(b).max(1024) / ALIGNMENT * ALIGNMENT;
        let buffer_bytes = bytes(self.buffer_bytes, other.buffer_bytes);
        let workgroups = self.workgroups_per_dimension.min(other.workgroups_per_dimension);
        let workgroup_memory = other.workgroup_memory_bytes.max(16 << 10);
        Self {
            binding_bytes: bytes(self.binding_bytes, other.binding_bytes).min(buffer_bytes),
            buffer_bytes,
            workgroups_per_dimension: workgroups.max(1),
            workgroup_memory_bytes: self.workgroup_memory_bytes.min(workgroup_memory),
            loop_steps: self.loop_steps.min(other.loop_steps).max(1),
            submission_work: self.submission_work.min(other.submission_work).max(1),
            sum_terms: self.sum_terms.min(other.sum_terms).max(1),
        }
    }
}

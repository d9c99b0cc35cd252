//! The two forms of a `Candidate` in `shaders/nms/candidate.wgsl`.

use crate::gpu::Kernel;
use crate::ops::rotated::IOU_WORK;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    Upright,
    Rotated,
}

impl Layout {
    /// The words of one candidate.
    pub fn words(self) -> usize {
        if self == Self::Rotated { 16 } else { 8 }
    }

    /// The work of comparing two boxes, with room for many close calls.
    pub fn pair_work(self) -> u64 {
        if self == Self::Rotated { IOU_WORK / 3 } else { 64 }
    }

    /// The variant of `kernel` for such candidates.
    pub fn of(self, kernel: Kernel) -> Kernel {
        kernel.with("rotated", self == Self::Rotated)
    }
}

//! The overlap test's threshold, in the forms that `shaders/nms/upright.wgsl` takes.

use crate::gpu::Job;

/// What the intersection of two boxes is divided by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overlap {
    /// The area of their union: IoU.
    #[default]
    Union,
    /// The area of the smaller box.
    Smaller,
}

/// Two boxes conflict where their overlap is above `threshold`, which is at least 0.
#[derive(Clone, Copy, Debug)]
pub(super) struct Criterion {
    pub overlap: Overlap,
    pub threshold: f64,
}

impl Criterion {
    pub fn describe<const N: usize>(self, job: Job<'_, N>) -> Job<'_, N> {
        let threshold = self.threshold.min(1.0);
        let (ratio, inset) = match self.overlap {
            // A smaller inset culls nothing, and its slack would not cover a flushed denormal.
            Overlap::Union if threshold < 1e-3 => (threshold / (1.0 + threshold), 0.0),
            Overlap::Union => (threshold / (1.0 + threshold), 0.999 * threshold),
            Overlap::Smaller => (threshold, 0.0),
        };
        // A threshold such as 0.7 is itself rounded, and an overlap of 7/10 must not be above it.
        let ratio = ratio * (1.0 + 8.0 * f64::EPSILON);
        job.param("ratio", ratio as f32)
            .param("wide_ratio", wide(ratio))
            .param("inset", inset as f32)
            .param("over_smaller", self.overlap == Overlap::Smaller)
    }
}

/// A `Wide` of `shaders/nms/wide.wgsl`. No overlap but 0 is as small as a denormal f64.
fn wide(value: f64) -> [i64; 3] {
    if !value.is_normal() {
        return [0; 3];
    }
    let bits = value.to_bits() as i64;
    let digits = (bits & ((1 << 52) - 1) | 1 << 52) << 7;
    [digits >> 30, digits & ((1 << 30) - 1), (bits >> 52) - 1022]
}

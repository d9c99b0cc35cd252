//! The overlap test's threshold, in the forms that `shaders/nms/upright.wgsl` and
//! `rotated.wgsl` take.

use crate::gpu::Job;
use crate::ops::Angles;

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

/// How the overlap of two rotated boxes is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RotatedOverlap {
    /// The area of their intersection over that of their union: IoU.
    #[default]
    Union,
    /// ProbIoU, as YOLO's oriented boxes use it. Each box is a Gaussian with variances w²/12 and
    /// h²/12 along its sides. With d between the centres, Σ = Σ₁ + Σ₂ and ε = 10⁻⁷:
    ///
    /// ```text
    /// distance = dᵀ adj(Σ) d / 4(det Σ + ε)  +  ½ ln(det Σ / (4 √(det Σ₁ det Σ₂) + ε) + ε)
    /// overlap  = 1 − √(1 − exp(−max(distance, ε)) + ε)
    /// ```
    ///
    /// The epsilons are ultralytics', and make this overlap depend on scale, so give it boxes in
    /// pixels. A box with an area under 0.04 is compared with all others, which is slower.
    Gaussian,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Measure {
    Upright(Overlap),
    Rotated(RotatedOverlap, Angles),
}

/// Two boxes conflict where their overlap is above `threshold`, which is at least 0.
#[derive(Clone, Copy, Debug)]
pub(super) struct Criterion {
    pub measure: Measure,
    pub threshold: f64,
    /// Whether suppressed boxes suppress too, and an overlap at the threshold conflicts.
    pub fast: bool,
}

/// The test of rotated boxes, and what rules out most pairs before it. The shaders explain each.
struct Bounds {
    bar: f64,
    inset: f64,
    size_gap: f64,
    growth: f64,
}

/// More than log₂ of the ratio of any two areas.
const ANY_GAP: f64 = 1e4;

impl Criterion {
    /// Those of rotated boxes.
    pub fn angles(self) -> Option<Angles> {
        match self.measure {
            Measure::Upright(_) => None,
            Measure::Rotated(_, angles) => Some(angles),
        }
    }

    pub fn describe<const N: usize>(self, job: Job<'_, N>) -> Job<'_, N> {
        match self.measure {
            Measure::Upright(overlap) => self.describe_upright(job, overlap),
            Measure::Rotated(overlap, angles) => {
                let gaussian = overlap == RotatedOverlap::Gaussian;
                let bounds = if gaussian { self.gaussian_bounds() } else { self.union_bounds() };
                job.param("angles", angles.code())
                    .param("gaussian", gaussian)
                    .param("bar", bounds.bar as f32)
                    .param("inset", bounds.inset as f32)
                    .param("size_gap", bounds.size_gap as f32)
                    .param("growth", bounds.growth as f32)
            }
        }
    }

    fn union_bounds(self) -> Bounds {
        // An overlap of 7/10 must count as equal to 0.7, however both are rounded.
        let bar = self.threshold.min(2.0) * if self.fast { 1.0 - 5e-7 } else { 1.0 + 5e-7 };
        // A strip along one side of a hull, up to its middle, holds no more than its own fraction of
        // the box. Past the middle, the box is at most twice as dense as if it filled the hull.
        let inset = if bar < 1e-2 { 0.0 } else { 0.999 * bar.min(0.25 + 0.5 * bar).min(0.75) };
        // IoU is at most the smaller area over the larger.
        Bounds { bar, inset, size_gap: (1e-3 - bar.log2()).min(ANY_GAP), growth: 1.0 }
    }

    /// ProbIoU is 1 - √(1 - exp(-distance) + ε).
    fn gaussian_bounds(self) -> Bounds {
        let bar = -(1e-7 - (1.0 - self.threshold.min(1.0)).powi(2)).ln_1p();
        // Along x, the distance is at least dx² / 4(σ₁² + σ₂²), and a box's extent at least √3 σ.
        // The rest is room for the epsilons.
        Bounds { bar, inset: 0.0, size_gap: ANY_GAP, growth: (4.1 * (bar + 0.01) / 3.0).sqrt() }
    }

    fn describe_upright<const N: usize>(self, job: Job<'_, N>, overlap: Overlap) -> Job<'_, N> {
        let threshold = self.threshold.min(1.0);
        let (ratio, inset) = match overlap {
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
            .param("over_smaller", overlap == Overlap::Smaller)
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

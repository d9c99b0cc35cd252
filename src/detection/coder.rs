//! Boxes as the deltas that a head learns, and back.

use super::BoxFormat;
use crate::gpu::{Axis, Call, Cost, Kernel, Param, kernel};
use crate::{DType, Result, Tensor};

/// How a box is written as deltas from a reference box, such as an anchor.
///
/// With centres and sides, the deltas are (x − xᵣ)/wᵣ, (y − yᵣ)/hᵣ, ln(w/wᵣ) and ln(h/hᵣ), each
/// times its weight. A rotated box adds θ − θᵣ in radians, brought within ±π/2 by half turns.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct BoxCoder {
    format: BoxFormat,
    weights: [f64; 4],
    angle_weight: f64,
    swap_sides: bool,
    own_axes: bool,
}

impl BoxCoder {
    /// Codes boxes of `format`, with all weights 1.
    pub const fn new(format: BoxFormat) -> Self {
        Self { format, weights: [1.0; 4], angle_weight: 1.0, swap_sides: false, own_axes: false }
    }

    /// The weights of x, y, w and h. Fast R-CNN's head uses 10, 10, 5 and 5.
    pub const fn weights(self, weights: [f64; 4]) -> Self {
        Self { weights, ..self }
    }

    /// The weight of a rotated box's angle.
    pub fn angle_weight(self, weight: impl Into<f64>) -> Self {
        Self { angle_weight: weight.into(), ..self }
    }

    /// Lets a rotated box swap its sides and turn by a quarter, so that its angle is within ±π/4
    /// of the reference's. The deltas then do not depend on which side a label calls the width.
    pub const fn swap_sides(self, swap_sides: bool) -> Self {
        Self { swap_sides, ..self }
    }

    /// Measures a rotated box's shift along the reference's sides, and not along the image's.
    /// That is the frame in which rotated ROI align shows it to a head.
    pub const fn own_axes(self, own_axes: bool) -> Self {
        Self { own_axes, ..self }
    }

    /// The format of the boxes.
    pub const fn format(self) -> BoxFormat {
        self.format
    }

    pub(super) fn check(self, call: Call<'_>) -> Result<()> {
        let Self { weights, angle_weight, .. } = self;
        if weights.iter().chain([&angle_weight]).all(|weight| (1e-9..=1e9).contains(weight)) {
            return Ok(());
        }
        Err(call.bad_argument(format!(
            "the coder has weights {weights:?} and angle_weight {angle_weight}, but each must be \
             from 1e-9 to 1e9"
        )))
    }

    pub(super) fn encode(self, call: Call<'_>, boxes: &Tensor, from: &Tensor) -> Result<Tensor> {
        let [encode, _] = kernels();
        self.apply(call, encode, ("boxes", boxes), from)
    }

    fn apply(
        self,
        call: Call<'_>,
        kernel: Kernel,
        (name, input): (&str, &Tensor),
        references: &Tensor,
    ) -> Result<Tensor> {
        self.check(call)?;
        let rows = self.format.boxes(call, "references", references)?;
        call.expect_shape(name, input, references.shape(), "references")?;
        let output = call.output(input.shape(), DType::F32)?;
        call.job(kernel, [Axis::parallel("rows", rows.len)])
            .param("format", self.format)
            .param("coder", self)
            .read("input", input.storage(), rows.dims(), |[tile]| rows.whole(tile))
            .read("references", references.storage(), rows.dims(), |[tile]| rows.whole(tile))
            .write("output", output.storage(), rows.dims(), |[tile]| rows.whole(tile))
            .run(|[tile]| Cost::flat(tile.len() as u64, 64, 30, 0))?;
        Ok(output.with_no_gradient(call.op, [input, references]))
    }
}

/// The `Coder` of `shaders/detection/coder.wgsl`.
impl Param for BoxCoder {
    fn words(self) -> Vec<u32> {
        let angles = self.format.angles();
        let radians = angles.map_or(1.0, |angles| angles.to_clockwise_radians(1).abs());
        let angle = [self.angle_weight, 1.0 / radians];
        let reals = self.weights.into_iter().chain(angle).map(|value| (value as f32).to_bits());
        let switches = [self.swap_sides, self.own_axes].map(|is_on| is_on && angles.is_some());
        reals.chain(switches.map(u32::from)).collect()
    }
}

pub(super) fn kernels() -> [Kernel; 2] {
    [kernel!("detection/encode"), kernel!("detection/decode")]
}

/// The deltas that take each of `references` to the same row of `boxes`. All three are `[N, D]`.
///
/// They are zeros where either box has no area, or where a value or a delta is not finite.
pub fn encode_boxes(boxes: &Tensor, references: &Tensor, coder: BoxCoder) -> Result<Tensor> {
    coder.encode(Call::new("encode_boxes", boxes.gpu()), boxes, references)
}

/// The boxes to which `deltas` take `references`. All three are `[N, D]`.
///
/// A side grows at most 62.5 times. A row with a value that is not finite becomes all NaN.
pub fn decode_boxes(deltas: &Tensor, references: &Tensor, coder: BoxCoder) -> Result<Tensor> {
    let [_, decode] = kernels();
    coder.apply(Call::new("decode_boxes", deltas.gpu()), decode, ("deltas", deltas), references)
}

//! Boxes as the deltas that a head learns, and back.

use super::BoxFormat;
use crate::gpu::{Axis, Call, Cost, Kernel, Param, Words};
use crate::{DType, Result, Tensor};

/// How a box is written as deltas from a reference box, such as an anchor.
///
/// With centres and sides, the deltas are (x − xᵣ)/wᵣ, (y − yᵣ)/hᵣ, ln(w/wᵣ) and ln(h/hᵣ), each
/// times its weight, as in torchvision's `BoxCoder`. A rotated box adds θ − θᵣ, in radians and in
/// the angles' own direction, brought within ±π/2 by half turns. A decoded angle is not wrapped.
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
        self.check_rows(call, "boxes", boxes, from)?;
        let operands = Operands { input: boxes, references: from, gradient: None };
        let deltas = self.launch(call, encode_kernel(), operands)?;
        Ok(deltas.with_no_gradient(call.op, [boxes, from]))
    }

    fn check_rows(self, call: Call<'_>, name: &str, input: &Tensor, from: &Tensor) -> Result<()> {
        self.check(call)?;
        self.format.boxes(call, "references", from)?;
        call.expect_shape(name, input, from.shape(), "references")
    }

    fn launch(self, call: Call<'_>, kernel: Kernel, operands: Operands<'_>) -> Result<Tensor> {
        let Operands { input, references, gradient } = operands;
        let rows = self.format.boxes(call, "references", references)?;
        let output = call.output(input.shape(), DType::F32)?;
        let mut job = (call.job(kernel, [Axis::parallel("rows", rows.len)]))
            .param("format", self.format)
            .param("coder", self)
            .read("input", input.storage(), rows.dims(), |[tile]| rows.whole(tile))
            .read("references", references.storage(), rows.dims(), |[tile]| rows.whole(tile))
            .write("output", output.storage(), rows.dims(), |[tile]| rows.whole(tile));
        if let Some(gradient) = gradient {
            job = job.read("gradient", gradient.storage(), rows.dims(), |[tile]| rows.whole(tile));
        }
        job.run(|[tile]| Cost::flat(tile.len() as u64, 64, 30, 0))?;
        Ok(output)
    }
}

/// The inputs of a coder's kernel, which have one shape.
struct Operands<'a> {
    input: &'a Tensor,
    references: &'a Tensor,
    gradient: Option<&'a Tensor>,
}

/// The `Coder` of `shaders/detection/coder.wgsl`.
impl Param for BoxCoder {
    fn append_to(self, words: &mut Words) {
        let angles = self.format.angles();
        let radians = angles.map_or(1.0, |angles| angles.to_clockwise_radians(1).abs());
        let angle = [self.angle_weight, 1.0 / radians];
        let reals = self.weights.into_iter().chain(angle).map(|value| (value as f32).to_bits());
        let switches = [self.swap_sides, self.own_axes].map(|is_on| is_on && angles.is_some());
        words.extend(reals.chain(switches.map(u32::from)));
    }
}

fn encode_kernel() -> Kernel {
    Kernel::new("detection/encode")
}

fn decode_kernel() -> Kernel {
    Kernel::new("detection/decode")
}

fn gradient_kernel() -> Kernel {
    Kernel::new("detection/decode_gradient")
}

pub(super) fn kernels() -> [Kernel; 3] {
    [encode_kernel(), decode_kernel(), gradient_kernel()]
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
///
/// The gradient goes to `deltas`, so the boxes can go to a loss such as
/// [`complete_box_iou_loss`](crate::ops::complete_box_iou_loss). A side at its limit gets none. A
/// backward pass that needs that of `references` is an error.
pub fn decode_boxes(deltas: &Tensor, references: &Tensor, coder: BoxCoder) -> Result<Tensor> {
    const OP: &str = "decode_boxes";
    let call = Call::new(OP, deltas.gpu());
    coder.check_rows(call, "deltas", deltas, references)?;
    let operands = Operands { input: deltas, references, gradient: None };
    let boxes = coder.launch(call, decode_kernel(), operands)?;
    let (input, from) = (deltas.detached(), references.detached());
    Ok(boxes.with_rule([Some(deltas), Some(references)], move |gradient, wanted| {
        let call = Call::new(OP, gradient.gpu());
        if wanted[1] {
            return Err(
                call.bad_argument("it has no gradient for references; pass them `detached`")
            );
        }
        let operands = Operands { input: &input, references: &from, gradient: Some(gradient) };
        Ok([Some(coder.launch(call, gradient_kernel(), operands)?), None])
    }))
}

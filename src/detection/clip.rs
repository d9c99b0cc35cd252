//! Cutting boxes down to their image.

use super::BoxFormat;
use crate::gpu::{Axis, Call, Cost, Kernel};
use crate::ops::Size2d;
use crate::{DType, Result, Tensor};

/// The loop steps of `shaders/detection/cut.wgsl`, and its time counted in memory accesses.
pub(super) const CUT_STEPS: u64 = 5;
pub(super) const CUT_ACCESSES: u64 = 60;

pub(super) fn clip_kernel() -> Kernel {
    Kernel::new("detection/clip")
}

/// `boxes`, `[N, D]`, cut down to an image of `image_size`.
///
/// A rotated box keeps its angle, and shrinks to the smallest that holds its part of the image, so
/// a corner may still stick out. A box outside the image is left with no area, and one with a value
/// that is not finite becomes all NaN.
pub fn clip_boxes(
    boxes: &Tensor,
    image_size: impl Into<Size2d>,
    format: BoxFormat,
) -> Result<Tensor> {
    let (call, Size2d([height, width])) = (Call::new("clip_boxes", boxes.gpu()), image_size.into());
    let rows = format.boxes(call, "boxes", boxes)?;
    let output = call.output(boxes.shape(), DType::F32)?;
    call.job(clip_kernel(), [Axis::parallel("rows", rows.len)])
        .param("format", format)
        .param("image", [width as f32, height as f32])
        .read("input", boxes.storage(), rows.dims(), |[tile]| rows.whole(tile))
        .write("output", output.storage(), rows.dims(), |[tile]| rows.whole(tile))
        .run(|[tile]| Cost::flat(tile.len() as u64, 64, CUT_ACCESSES, CUT_STEPS))?;
    Ok(output.with_no_gradient(call.op, [boxes]))
}

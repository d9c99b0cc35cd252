//! Rotated boxes: their angles, and the overlap of all pairs.

mod angles;
mod iou;

pub use angles::{AngleDirection, AngleUnit, Angles};
pub(crate) use iou::IOU_WORK;
pub(super) use iou::kernels;
pub use iou::{box_iou, box_iou_rotated};

use crate::gpu::Call;
use crate::{Result, Tensor};

/// The values of one box: rotated ones have `angles`.
pub(super) fn box_columns(angles: Option<Angles>) -> usize {
    4 + usize::from(angles.is_some())
}

/// Their names, for errors.
pub(crate) fn box_meaning(angles: Option<Angles>) -> &'static str {
    if angles.is_some() { "cx, cy, w, h, angle" } else { "x1, y1, x2, y2" }
}

/// The number of boxes in the argument `name`.
pub(super) fn box_count(
    call: Call<'_>,
    name: &str,
    boxes: &Tensor,
    angles: Option<Angles>,
) -> Result<usize> {
    let columns = box_columns(angles);
    let shape @ [count, found] = call.dims(name, boxes, ["N", &columns.to_string()])?;
    if found != columns {
        let meaning = box_meaning(angles);
        return Err(call.bad_shape(format!(
            "{name} has shape {shape:?}, but must be [N, {columns}], as {meaning}"
        )));
    }
    Ok(count)
}

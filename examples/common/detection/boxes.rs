//! Between boxes on the host and rows of a tensor.

use anyhow::Result;
use inbounds::detection::BoxFormat;
use inbounds::ops::{self, AngleDirection, AngleUnit, Angles, Nms, NmsRotated};
use inbounds::{Gpu, Tensor};

use super::outline::Outline;

/// Those of an [`Outline`].
pub const ANGLES: Angles = Angles::new(AngleUnit::Degrees, AngleDirection::Clockwise);

/// x1, y1, x2, y2 of its hull, or else cx, cy, w, h, degrees.
pub fn row(outline: Outline, format: BoxFormat) -> Vec<f64> {
    if format == BoxFormat::Upright {
        return outline.hull().into();
    }
    let Outline { centre: [x, y], size: [width, height], degrees } = outline.lengthwise();
    vec![x, y, width, height, degrees]
}

pub fn rows(outlines: impl IntoIterator<Item = Outline>, format: BoxFormat) -> Vec<f32> {
    let values = outlines.into_iter().flat_map(|outline| row(outline, format));
    values.map(|value| value as f32).collect()
}

/// The reverse of [`row`].
pub fn outline(row: &[f32]) -> Outline {
    let [a, b, c, d] = [0, 1, 2, 3].map(|index| f64::from(row[index]));
    match row.get(4) {
        Some(&degrees) => Outline { centre: [a, b], size: [c, d], degrees: degrees.into() },
        None => Outline::upright([a, b, c, d]),
    }
}

/// The IoU of each of `a` with each of `b`, row by row.
pub fn overlaps(gpu: &Gpu, format: BoxFormat, a: &[Outline], b: &[Outline]) -> Result<Vec<f32>> {
    let (a, b) = (upload(gpu, format, a)?, upload(gpu, format, b)?);
    let overlaps = match format {
        BoxFormat::Rotated(angles) => ops::box_iou_rotated(&a, &b, angles)?,
        _ => ops::box_iou(&a, &b)?,
    };
    Ok(overlaps.to_vec()?)
}

/// The indices of what NMS keeps of boxes, each with a score and a label.
pub fn suppress(
    gpu: &Gpu,
    format: BoxFormat,
    boxes: &[(Outline, f32, i32)],
    threshold: f64,
) -> Result<Vec<usize>> {
    let (outlines, scores, labels): (Vec<_>, Vec<_>, Vec<_>) = boxes.iter().copied().collect();
    let rows = upload(gpu, format, &outlines)?;
    let scores = Tensor::from_slice(gpu, [boxes.len()], &scores)?;
    let labels = Tensor::from_slice(gpu, [boxes.len()], &labels)?;
    let kept = match format {
        BoxFormat::Rotated(angles) => {
            ops::nms_rotated(&rows, &scores, NmsRotated::new(threshold, angles).classes(&labels))?
        }
        _ => ops::nms(&rows, &scores, Nms::new(threshold).classes(&labels))?,
    };
    Ok(kept.to_vec::<i32>()?.into_iter().map(|index| index as usize).collect())
}

fn upload(gpu: &Gpu, format: BoxFormat, outlines: &[Outline]) -> Result<Tensor> {
    let values = rows(outlines.iter().copied(), format);
    Ok(Tensor::from_slice(gpu, [outlines.len(), format.columns()], &values)?)
}

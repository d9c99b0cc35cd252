//! The operators on boxes.

use super::nms::{BoxForm, GroupedNms};
use super::prelude::*;
use crate::DType;
use crate::ops::{RoiAlign, RoiPool};

pub(super) const OPERATORS: &[Entry] = &[
    ("RoiAlign", 3..=3, roi_align),
    ("MaxRoiPool", 2..=2, max_roi_pool),
    ("NonMaxSuppression", 2..=5, non_max_suppression),
];

fn roi_align(node: &mut Node) -> Result<Operator> {
    let is_max = node.choice("mode", &[("avg", false), ("max", true)])?;
    let mut modes = [("half_pixel", true), ("output_half_pixel", false)];
    if node.opset < 16 {
        // Opset 16 added the attribute, with another default.
        modes.reverse();
    }
    let size = [node.count("output_height")?, node.count("output_width")?];
    let options = RoiAlign::new(size.map(|side| side.unwrap_or(1)))
        .spatial_scale(node.float("spatial_scale")?.unwrap_or(1.0))
        .aligned(node.choice("coordinate_transformation_mode", &modes)?)
        .strict(true);
    let options =
        match node.int("sampling_ratio")?.unwrap_or(0) {
            0 => options,
            ratio => options.sampling_ratio(ratio.try_into().map_err(|_| {
                invalid(format!("sampling_ratio is {ratio}, but cannot be negative"))
            })?),
        };
    Ok(Operator::single(move |inputs| {
        let (call, map, boxes, images) =
            (inputs.call, inputs.tensor(0)?, inputs.tensor(1)?, inputs.tensor(2)?);
        let [count, values] = call.dims("rois", &boxes, ["K", "4"])?;
        call.expect("batch_indices", &images, DType::I32)?;
        if values != 4 || images.shape() != [count] {
            return Err(call.bad_shape(format!(
                "rois {:?} and batch_indices {:?} must be [K, 4] and [K]",
                boxes.shape(),
                images.shape()
            )));
        }
        let rois = ops::concat([ops::cast(&images, DType::F32)?.reshape([count, 1])?, boxes], 1)?;
        Ok(inputs.value(0)?.like(match is_max {
            true => ops::roi_align_max(&map, &rois, options)?,
            false => ops::roi_align(&map, &rois, options)?,
        }))
    }))
}

fn max_roi_pool(node: &mut Node) -> Result<Operator> {
    let size = node.sizes("pooled_shape")?.ok_or_else(|| node.missing("pooled_shape"))?;
    let size = <[usize; 2]>::try_from(size).map_err(|size| {
        invalid(format!("pooled_shape is {size:?}, but must be a height and a width"))
    })?;
    let scale = node.float("spatial_scale")?.unwrap_or(1.0);
    let options = RoiPool::new(size).spatial_scale(scale).strict(true);
    Ok(Operator::single(move |inputs| {
        Ok(inputs.value(0)?.like(ops::roi_pool(&inputs.tensor(0)?, &inputs.tensor(1)?, options)?))
    }))
}

fn non_max_suppression(node: &mut Node) -> Result<Operator> {
    let form = match node.int("center_point_box")?.unwrap_or(0) {
        0 => BoxForm::OppositeCorners,
        1 => BoxForm::CentreAndSides,
        other => return Err(invalid(format!("center_point_box is {other}, not 0 or 1"))),
    };
    Ok(Operator::single(move |inputs| {
        let number = |index: usize| {
            let given = inputs.optional(index).filter(|value| !value.is_empty());
            given.map(|_| inputs.real(index)).transpose()
        };
        let nms = GroupedNms {
            form,
            max_per_class: number(2)?.unwrap_or(0.0) as usize,
            iou_threshold: number(3)?.unwrap_or(0.0) as f32,
            score_threshold: number(4)?.map(|threshold| threshold as f32),
        };
        let kept = nms.apply(inputs.call, &inputs.tensor(0)?, &inputs.tensor(1)?)?;
        Ok(Value::on_device(ElementType::I64, kept))
    }))
}

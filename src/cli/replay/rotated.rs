//! The adapters of the operators on rotated boxes.

use crate::ops::{
    self, AngleDirection, AngleUnit, Angles, NmsRotated, RoiAlignRotated, RotatedOverlap,
};
use anyhow::Result;

use super::operators::{Call, pooling};
use super::params::Params;

fn angles(params: &mut Params) -> Result<Angles> {
    let units = [("degrees", AngleUnit::Degrees), ("radians", AngleUnit::Radians)];
    let directions = [
        ("clockwise", AngleDirection::Clockwise),
        ("counterclockwise", AngleDirection::Counterclockwise),
    ];
    let unit = params.required_choice("angle_unit", &units)?;
    Ok(Angles::new(unit, params.required_choice("angle_direction", &directions)?))
}

pub fn box_iou(params: &mut Params) -> Result<Call> {
    let angles = angles(params)?;
    Ok(Box::new(move |inputs| {
        Ok(vec![("iou", ops::box_iou_rotated(&inputs["a"], &inputs["b"], angles)?)])
    }))
}

pub fn nms(params: &mut Params) -> Result<Call> {
    let overlaps = [("union", RotatedOverlap::Union), ("gaussian", RotatedOverlap::Gaussian)];
    let options = NmsRotated::new(params.required::<f64>("iou_threshold")?, angles(params)?)
        .overlap(params.choice("overlap", &overlaps)?)
        .fast(params.or("fast", false)?);
    Ok(Box::new(move |inputs| {
        let options = inputs.get("classes").map_or(options, |classes| options.classes(classes));
        Ok(vec![("keep", ops::nms_rotated(&inputs["boxes"], &inputs["scores"], options)?)])
    }))
}

pub fn roi_align(params: &mut Params) -> Result<Call> {
    let size = params.required::<[usize; 2]>("output_size")?;
    let mut options =
        RoiAlignRotated::new(size, angles(params)?).spatial_scale(params.or("spatial_scale", 1.0)?);
    if let Some(ratio) = params.optional("sampling_ratio")? {
        options = options.sampling_ratio(ratio);
    }
    Ok(pooling(
        move |input, rois| ops::roi_align_rotated(input, rois, options),
        move |grad, input, rois| {
            ops::roi_align_rotated_backward(grad, input.shape(), rois, options)
        },
    ))
}

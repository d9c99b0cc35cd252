//! The adapters of the operators that sample at learned positions.

use crate::ops::{
    self, DeformConv2d, GridSample, PsRoiAlign, PsRoiPool, SampleMode, SamplePadding,
};
use anyhow::Result;

use super::operators::{Call, by_graph};
use super::params::Params;

pub fn grid_sample(params: &mut Params) -> Result<Call> {
    use SampleMode::{Bicubic, Bilinear, Nearest};
    use SamplePadding::{Border, Reflection, Zeros};
    let modes = [("bilinear", Bilinear), ("nearest", Nearest), ("bicubic", Bicubic)];
    let paddings = [("zeros", Zeros), ("border", Border), ("reflection", Reflection)];
    let options = GridSample::new()
        .mode(params.choice("mode", &modes)?)
        .padding(params.choice("padding", &paddings)?)
        .align_corners(params.or("align_corners", false)?);
    Ok(by_graph(&["grad_input", "grad_grid"], move |inputs| {
        ops::grid_sample(&inputs["input"], &inputs["grid"], options)
    }))
}

pub fn deform_conv2d(params: &mut Params) -> Result<Call> {
    let options = DeformConv2d::new()
        .stride(params.or("stride", [1; 2])?)
        .padding(params.or("padding", [0; 2])?)
        .dilation(params.or("dilation", [1; 2])?);
    let gradients = &["grad_input", "grad_offset", "grad_weight", "grad_mask", "grad_bias"];
    Ok(by_graph(gradients, move |inputs| {
        let options = inputs.get("mask").map_or(options, |mask| options.mask(mask));
        let [input, offset, weight] = ["input", "offset", "weight"].map(|name| &inputs[name]);
        ops::deform_conv2d(input, offset, weight, inputs.get("bias"), options)
    }))
}

pub fn deformable_attention(params: &mut Params) -> Result<Call> {
    let sizes: Vec<[usize; 2]> = params.required("level_sizes")?;
    Ok(by_graph(&["grad_value", "grad_locations", "grad_weights"], move |inputs| {
        ops::deformable_attention(
            &inputs["value"],
            &sizes,
            &inputs["locations"],
            &inputs["weights"],
        )
    }))
}

pub fn ps_roi_pool(params: &mut Params) -> Result<Call> {
    let options = PsRoiPool::new(params.required::<[usize; 2]>("output_size")?)
        .spatial_scale(params.or("spatial_scale", 1.0)?);
    Ok(by_graph(&["grad_input"], move |inputs| {
        ops::ps_roi_pool(&inputs["input"], &inputs["rois"], options)
    }))
}

pub fn ps_roi_align(params: &mut Params) -> Result<Call> {
    let mut options = PsRoiAlign::new(params.required::<[usize; 2]>("output_size")?)
        .spatial_scale(params.or("spatial_scale", 1.0)?);
    if let Some(ratio) = params.optional("sampling_ratio")? {
        options = options.sampling_ratio(ratio);
    }
    Ok(by_graph(&["grad_input"], move |inputs| {
        ops::ps_roi_align(&inputs["input"], &inputs["rois"], options)
    }))
}

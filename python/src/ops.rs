//! One function for each operator. Python has checked the types, and gives every option.

#![allow(clippy::too_many_arguments, reason = "Python passes them by keyword")]

use inbounds::ops::{
    self, AngleDirection, AngleUnit, Angles, DeformConv2d, DenseCrf, Nms, NmsRotated, Overlap,
    PoolMode, PsRoiAlign, PsRoiPool, RefineMask, RoiAlign, RoiAlignRotated, RoiPool,
    RotatedOverlap, RoughMask,
};
use pyo3::prelude::*;

use crate::errors::{Result, choice};
use crate::tensor::{Tensor, computed};
use crate::work::detached;

/// `options`, with `value` set if there is one.
pub fn given<O, T>(options: O, value: Option<T>, set: impl Fn(O, T) -> O) -> O {
    value.into_iter().fold(options, set)
}

fn angles(unit: &str, direction: &str) -> Result<Angles> {
    let units = [("degrees", AngleUnit::Degrees), ("radians", AngleUnit::Radians)];
    let directions = [
        ("clockwise", AngleDirection::Clockwise),
        ("counterclockwise", AngleDirection::Counterclockwise),
    ];
    Ok(Angles::new(
        choice("angle_unit", unit, &units)?,
        choice("angle_direction", direction, &directions)?,
    ))
}

pub fn rotated_overlap(name: &str, overlap: &str) -> Result<RotatedOverlap> {
    let all = [("union", RotatedOverlap::Union), ("gaussian", RotatedOverlap::Gaussian)];
    choice(name, overlap, &all)
}

#[pyfunction]
#[pyo3(signature = (boxes, scores, iou_threshold, classes=None, overlap="union"))]
fn nms(
    py: Python<'_>,
    boxes: &Tensor,
    scores: &Tensor,
    iou_threshold: f64,
    classes: Option<&Tensor>,
    overlap: &str,
) -> PyResult<Tensor> {
    let overlaps = [("union", Overlap::Union), ("smaller", Overlap::Smaller)];
    let options = Nms::new(iou_threshold).overlap(choice("overlap", overlap, &overlaps)?);
    let options = given(options, classes.map(|own| &own.0), Nms::classes);
    computed(py, || Ok(ops::nms(&boxes.0, &scores.0, options)?))
}

#[pyfunction]
#[pyo3(signature = (
    boxes, scores, iou_threshold, angle_unit, angle_direction, classes=None, overlap="union",
    fast=false,
))]
fn nms_rotated(
    py: Python<'_>,
    boxes: &Tensor,
    scores: &Tensor,
    iou_threshold: f64,
    angle_unit: &str,
    angle_direction: &str,
    classes: Option<&Tensor>,
    overlap: &str,
    fast: bool,
) -> PyResult<Tensor> {
    let options = NmsRotated::new(iou_threshold, angles(angle_unit, angle_direction)?)
        .overlap(rotated_overlap("overlap", overlap)?)
        .fast(fast);
    let options = given(options, classes.map(|own| &own.0), NmsRotated::classes);
    computed(py, || Ok(ops::nms_rotated(&boxes.0, &scores.0, options)?))
}

#[pyfunction]
fn box_iou(py: Python<'_>, a: &Tensor, b: &Tensor) -> PyResult<Tensor> {
    computed(py, || Ok(ops::box_iou(&a.0, &b.0)?))
}

#[pyfunction]
fn box_iou_rotated(
    py: Python<'_>,
    a: &Tensor,
    b: &Tensor,
    angle_unit: &str,
    angle_direction: &str,
) -> PyResult<Tensor> {
    computed(py, || Ok(ops::box_iou_rotated(&a.0, &b.0, angles(angle_unit, angle_direction)?)?))
}

/// With `grad_output`, this gives the gradient of `input`.
#[pyfunction]
#[pyo3(signature = (
    input, rois, output_size, spatial_scale, mode="max", pad_ratio=0.0, strict=false,
    grad_output=None,
))]
fn roi_pool(
    py: Python<'_>,
    input: &Tensor,
    rois: &Tensor,
    output_size: [usize; 2],
    spatial_scale: f64,
    mode: &str,
    pad_ratio: f64,
    strict: bool,
    grad_output: Option<&Tensor>,
) -> PyResult<Tensor> {
    let mode = choice("mode", mode, &[("max", PoolMode::Max), ("average", PoolMode::Average)])?;
    let options = RoiPool::new(output_size).spatial_scale(spatial_scale).strict(strict);
    let options = options.mode(mode).pad_ratio(pad_ratio);
    computed(py, || match grad_output {
        None => Ok(ops::roi_pool(&input.0, &rois.0, options)?),
        Some(gradient) => Ok(ops::roi_pool_backward(&gradient.0, &input.0, &rois.0, options)?),
    })
}

#[pyfunction]
fn roi_pool_with_indices(
    py: Python<'_>,
    input: &Tensor,
    rois: &Tensor,
    output_size: [usize; 2],
    spatial_scale: f64,
) -> PyResult<(Tensor, Tensor)> {
    let options = RoiPool::new(output_size).spatial_scale(spatial_scale);
    let (output, indices) =
        detached(py, || Ok(ops::roi_pool_with_indices(&input.0, &rois.0, options)?))?;
    Ok((Tensor(output), Tensor(indices)))
}

/// With `input_shape`, `input` is the output's gradient, and this gives the input's.
#[pyfunction]
#[pyo3(signature = (
    input, rois, output_size, spatial_scale, sampling_ratio, aligned, strict=false,
    input_shape=None,
))]
fn roi_align(
    py: Python<'_>,
    input: &Tensor,
    rois: &Tensor,
    output_size: [usize; 2],
    spatial_scale: f64,
    sampling_ratio: i64,
    aligned: bool,
    strict: bool,
    input_shape: Option<Vec<usize>>,
) -> PyResult<Tensor> {
    let options = RoiAlign::new(output_size).spatial_scale(spatial_scale).strict(strict);
    let options = given(options.aligned(aligned), fixed(sampling_ratio), RoiAlign::sampling_ratio);
    computed(py, || match input_shape {
        None => Ok(ops::roi_align(&input.0, &rois.0, options)?),
        Some(shape) => Ok(ops::roi_align_backward(&input.0, shape, &rois.0, options)?),
    })
}

/// `input_shape` is as in [`roi_align`].
#[pyfunction]
#[pyo3(signature = (
    input, rois, output_size, spatial_scale, sampling_ratio, angle_unit, angle_direction,
    strict=false, input_shape=None,
))]
fn roi_align_rotated(
    py: Python<'_>,
    input: &Tensor,
    rois: &Tensor,
    output_size: [usize; 2],
    spatial_scale: f64,
    sampling_ratio: i64,
    angle_unit: &str,
    angle_direction: &str,
    strict: bool,
    input_shape: Option<Vec<usize>>,
) -> PyResult<Tensor> {
    let options = RoiAlignRotated::new(output_size, angles(angle_unit, angle_direction)?);
    let options = options.spatial_scale(spatial_scale).strict(strict);
    let options = given(options, fixed(sampling_ratio), RoiAlignRotated::sampling_ratio);
    computed(py, || match input_shape {
        None => Ok(ops::roi_align_rotated(&input.0, &rois.0, options)?),
        Some(shape) => Ok(ops::roi_align_rotated_backward(&input.0, shape, &rois.0, options)?),
    })
}

#[pyfunction]
#[pyo3(signature = (input, rois, output_size, spatial_scale, strict=false))]
fn ps_roi_pool(
    py: Python<'_>,
    input: &Tensor,
    rois: &Tensor,
    output_size: [usize; 2],
    spatial_scale: f64,
    strict: bool,
) -> PyResult<Tensor> {
    let options = PsRoiPool::new(output_size).spatial_scale(spatial_scale).strict(strict);
    computed(py, || Ok(ops::ps_roi_pool(&input.0, &rois.0, options)?))
}

#[pyfunction]
#[pyo3(signature = (input, rois, output_size, spatial_scale, sampling_ratio, strict=false))]
fn ps_roi_align(
    py: Python<'_>,
    input: &Tensor,
    rois: &Tensor,
    output_size: [usize; 2],
    spatial_scale: f64,
    sampling_ratio: i64,
    strict: bool,
) -> PyResult<Tensor> {
    let options = PsRoiAlign::new(output_size).spatial_scale(spatial_scale).strict(strict);
    let options = given(options, fixed(sampling_ratio), PsRoiAlign::sampling_ratio);
    computed(py, || Ok(ops::ps_roi_align(&input.0, &rois.0, options)?))
}

/// As in torchvision, a ratio below 1 asks for adaptive sampling.
fn fixed(sampling_ratio: i64) -> Option<usize> {
    (sampling_ratio > 0).then(|| usize::try_from(sampling_ratio).unwrap_or(usize::MAX))
}

#[pyfunction]
#[pyo3(signature = (input, offset, weight, stride, padding, dilation, bias=None, mask=None))]
fn deform_conv2d(
    py: Python<'_>,
    input: &Tensor,
    offset: &Tensor,
    weight: &Tensor,
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
    bias: Option<&Tensor>,
    mask: Option<&Tensor>,
) -> PyResult<Tensor> {
    let options = DeformConv2d::new().stride(stride).padding(padding).dilation(dilation);
    let options = mask.map_or(options, |mask| options.mask(&mask.0));
    let bias = bias.map(|own| &own.0);
    computed(py, || Ok(ops::deform_conv2d(&input.0, &offset.0, &weight.0, bias, options)?))
}

#[pyfunction]
fn deformable_attention(
    py: Python<'_>,
    value: &Tensor,
    level_sizes: Vec<[usize; 2]>,
    locations: &Tensor,
    weights: &Tensor,
) -> PyResult<Tensor> {
    computed(py, || {
        Ok(ops::deformable_attention(&value.0, &level_sizes, &locations.0, &weights.0)?)
    })
}

#[pyfunction]
fn dense_crf(
    py: Python<'_>,
    logits: &Tensor,
    image: &Tensor,
    spatial_weights: &Tensor,
    bilateral_weights: &Tensor,
    compatibility: &Tensor,
    iterations: usize,
    theta_alpha: f64,
    theta_beta: f64,
    theta_gamma: f64,
) -> PyResult<Tensor> {
    let options = DenseCrf::new().iterations(iterations).theta_alpha(theta_alpha);
    let options = options.theta_beta(theta_beta).theta_gamma(theta_gamma);
    let (spatial, bilateral) = (&spatial_weights.0, &bilateral_weights.0);
    computed(py, || {
        Ok(ops::dense_crf(&logits.0, &image.0, spatial, bilateral, &compatibility.0, options)?)
    })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Refinement {
    /// The number of labels, if the mask holds labels.
    count: Option<usize>,
    logits: bool,
    unknown: Option<i32>,
    confidence: Option<f64>,
    iterations: usize,
    theta_alpha: Option<f64>,
    theta_beta: f64,
    theta_gamma: f64,
    spatial_weight: f64,
    bilateral_weight: f64,
}

/// The labels, and the probabilities.
#[pyfunction]
fn refine_mask(
    py: Python<'_>,
    image: &Tensor,
    mask: &Tensor,
    options: Refinement,
) -> PyResult<(Tensor, Tensor)> {
    let rough = match options.count {
        Some(count) => RoughMask::labels(&mask.0, count),
        None if options.logits => RoughMask::logits(&mask.0),
        None => RoughMask::probabilities(&mask.0),
    };
    let rough = given(rough, options.unknown, RoughMask::unknown);
    let rough = given(rough, options.confidence, RoughMask::confidence);
    let field = given(RefineMask::new(), options.theta_alpha, RefineMask::theta_alpha)
        .iterations(options.iterations)
        .theta_beta(options.theta_beta)
        .theta_gamma(options.theta_gamma)
        .spatial_weight(options.spatial_weight)
        .bilateral_weight(options.bilateral_weight);
    let refined = detached(py, || Ok(ops::refine_mask(&image.0, rough, field)?))?;
    Ok((Tensor(refined.labels), Tensor(refined.probabilities)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let functions = [
        wrap_pyfunction!(nms, module),
        wrap_pyfunction!(nms_rotated, module),
        wrap_pyfunction!(box_iou, module),
        wrap_pyfunction!(box_iou_rotated, module),
        wrap_pyfunction!(roi_pool, module),
        wrap_pyfunction!(roi_pool_with_indices, module),
        wrap_pyfunction!(roi_align, module),
        wrap_pyfunction!(roi_align_rotated, module),
        wrap_pyfunction!(ps_roi_pool, module),
        wrap_pyfunction!(ps_roi_align, module),
        wrap_pyfunction!(deform_conv2d, module),
        wrap_pyfunction!(deformable_attention, module),
        wrap_pyfunction!(dense_crf, module),
        wrap_pyfunction!(refine_mask, module),
    ];
    functions.into_iter().try_for_each(|function| module.add_function(function?))
}

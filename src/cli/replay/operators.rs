//! The operators that a case can name. A new one needs a row in `OPERATORS`, an adapter that turns
//! its params into a call, and an entry in `help/replay.txt`.

use std::collections::BTreeMap;

use crate::Tensor;
use crate::ops::{self, Conv2d, ConvTranspose2d, Nms, Overlap, PoolMode, RoiAlign, RoiPool};
use anyhow::{Context, Result, bail};

use super::params::Params;
use super::{rotated, sampling};

/// A case's inputs on the device. Those that the operator requires are all there.
pub type Inputs<'a> = BTreeMap<&'a str, Tensor>;
pub type Outputs = Vec<(&'static str, Tensor)>;
/// An operator with its params already read, so that timing it times nothing else.
pub type Call = Box<dyn Fn(&Inputs<'_>) -> crate::Result<Outputs>>;

pub struct Operator {
    pub name: &'static str,
    required: &'static [&'static str],
    optional: &'static [&'static str],
    /// The inputs that a network would keep on the device from call to call.
    pub weights: &'static [&'static str],
    adapter: fn(&mut Params) -> Result<Call>,
}

const CONV: Operator = Operator {
    name: "conv2d",
    required: &["input", "weight"],
    optional: &["bias", "grad_output"],
    weights: &["weight", "bias"],
    adapter: conv2d,
};

const ROI: Operator = Operator {
    name: "roi_pool",
    required: &["input", "rois"],
    optional: &["grad_output"],
    weights: &[],
    adapter: roi_pool,
};

const NMS: Operator = Operator {
    name: "nms",
    required: &["boxes", "scores"],
    optional: &["classes"],
    weights: &[],
    adapter: nms,
};

static OPERATORS: &[Operator] = &[
    CONV,
    Operator { name: "conv_transpose2d", adapter: conv_transpose2d, ..CONV },
    ROI,
    Operator { name: "roi_align", adapter: roi_align, ..ROI },
    Operator { name: "roi_align_rotated", adapter: rotated::roi_align, ..ROI },
    Operator { name: "ps_roi_pool", adapter: sampling::ps_roi_pool, ..ROI },
    Operator { name: "ps_roi_align", adapter: sampling::ps_roi_align, ..ROI },
    Operator {
        name: "grid_sample",
        required: &["input", "grid"],
        adapter: sampling::grid_sample,
        ..ROI
    },
    Operator {
        name: "deform_conv2d",
        required: &["input", "offset", "weight"],
        optional: &["mask", "bias", "grad_output"],
        adapter: sampling::deform_conv2d,
        ..CONV
    },
    Operator {
        name: "deformable_attention",
        required: &["value", "locations", "weights"],
        adapter: sampling::deformable_attention,
        ..ROI
    },
    NMS,
    Operator { name: "nms_rotated", adapter: rotated::nms, ..NMS },
    Operator {
        name: "box_iou_rotated",
        required: &["a", "b"],
        optional: &[],
        weights: &[],
        adapter: rotated::box_iou,
    },
    Operator {
        name: "dense_crf",
        required: &["logits", "image", "spatial_weights", "bilateral_weights", "compatibility"],
        optional: &["grad_output"],
        weights: &["spatial_weights", "bilateral_weights", "compatibility"],
        adapter: dense_crf,
    },
];

impl Operator {
    pub fn named(name: &str) -> Result<&'static Self> {
        OPERATORS.iter().find(|operator| operator.name == name).with_context(|| {
            let known: Vec<_> = OPERATORS.iter().map(|operator| operator.name).collect();
            format!("unknown op {name:?}; this version replays {}", known.join(", "))
        })
    }

    pub fn check_inputs(&self, given: &[&str]) -> Result<()> {
        let (op, known) = (self.name, [self.required, self.optional].concat());
        if let Some(name) = given.iter().find(|name| !known.contains(name)) {
            bail!("unknown input \"in.{name}\"; {op} takes {}", known.join(", "));
        }
        if let Some(name) = self.required.iter().find(|name| !given.contains(name)) {
            bail!("{op} needs the tensor \"in.{name}\"");
        }
        Ok(())
    }

    pub fn with_params(&self, mut params: Params) -> Result<Call> {
        let call = (self.adapter)(&mut params)?;
        params.finish().map(|()| call)
    }
}

fn conv2d(params: &mut Params) -> Result<Call> {
    let options = Conv2d::new()
        .stride(params.or("stride", [1; 2])?)
        .padding(params.or("padding", [0; 4])?)
        .dilation(params.or("dilation", [1; 2])?)
        .groups(params.or("groups", 1)?);
    Ok(convolution(
        move |input, weight, bias| ops::conv2d(input, weight, bias, options),
        move |grad, weight, shape| ops::conv2d_backward_input(grad, weight, shape, options),
        move |grad, input, shape| ops::conv2d_backward_weight(grad, input, shape, options),
    ))
}

fn conv_transpose2d(params: &mut Params) -> Result<Call> {
    use ops::{conv_transpose2d_backward_input, conv_transpose2d_backward_weight};
    let options = ConvTranspose2d::new()
        .stride(params.or("stride", [1; 2])?)
        .padding(params.or("padding", [0; 4])?)
        .output_padding(params.or("output_padding", [0; 2])?)
        .dilation(params.or("dilation", [1; 2])?)
        .groups(params.or("groups", 1)?);
    Ok(convolution(
        move |input, weight, bias| ops::conv_transpose2d(input, weight, bias, options),
        move |grad, weight, shape| conv_transpose2d_backward_input(grad, weight, shape, options),
        move |grad, input, shape| conv_transpose2d_backward_weight(grad, input, shape, options),
    ))
}

fn convolution(
    forward: impl Fn(&Tensor, &Tensor, Option<&Tensor>) -> crate::Result<Tensor> + 'static,
    backward_input: impl Fn(&Tensor, &Tensor, &[usize]) -> crate::Result<Tensor> + 'static,
    backward_weight: impl Fn(&Tensor, &Tensor, &[usize]) -> crate::Result<Tensor> + 'static,
) -> Call {
    Box::new(move |inputs| {
        let (input, weight, bias) = (&inputs["input"], &inputs["weight"], inputs.get("bias"));
        let mut outputs = vec![("output", forward(input, weight, bias)?)];
        if let Some(grad) = inputs.get("grad_output") {
            outputs.push(("grad_input", backward_input(grad, weight, input.shape())?));
            outputs.push(("grad_weight", backward_weight(grad, input, weight.shape())?));
            if bias.is_some() {
                outputs.push(("grad_bias", ops::conv2d_backward_bias(grad)?));
            }
        }
        Ok(outputs)
    })
}

fn roi_pool(params: &mut Params) -> Result<Call> {
    let options = RoiPool::new(params.required::<[usize; 2]>("output_size")?)
        .spatial_scale(params.or("spatial_scale", 1.0)?)
        .pad_ratio(params.or("pad_ratio", 0.0)?)
        .mode(params.choice("mode", &[("max", PoolMode::Max), ("average", PoolMode::Average)])?);
    Ok(pooling(
        move |input, rois| ops::roi_pool(input, rois, options),
        move |grad, input, rois| ops::roi_pool_backward(grad, input, rois, options),
    ))
}

fn roi_align(params: &mut Params) -> Result<Call> {
    let mut options = RoiAlign::new(params.required::<[usize; 2]>("output_size")?)
        .spatial_scale(params.or("spatial_scale", 1.0)?)
        .aligned(params.or("aligned", false)?);
    if let Some(ratio) = params.optional("sampling_ratio")? {
        options = options.sampling_ratio(ratio);
    }
    Ok(pooling(
        move |input, rois| ops::roi_align(input, rois, options),
        move |grad, input, rois| ops::roi_align_backward(grad, input.shape(), rois, options),
    ))
}

pub fn pooling(
    forward: impl Fn(&Tensor, &Tensor) -> crate::Result<Tensor> + 'static,
    backward: impl Fn(&Tensor, &Tensor, &Tensor) -> crate::Result<Tensor> + 'static,
) -> Call {
    Box::new(move |inputs| {
        let (input, rois) = (&inputs["input"], &inputs["rois"]);
        let mut outputs = vec![("output", forward(input, rois)?)];
        if let Some(grad) = inputs.get("grad_output") {
            outputs.push(("grad_input", backward(grad, input, rois)?));
        }
        Ok(outputs)
    })
}

/// An operator whose `gradients`, each named after an input, come from a backward pass.
pub fn by_graph(
    gradients: &'static [&'static str],
    forward: impl Fn(&Inputs<'_>) -> crate::Result<Tensor> + 'static,
) -> Call {
    Box::new(move |inputs| {
        let Some(grad) = inputs.get("grad_output") else {
            return Ok(vec![("output", forward(inputs)?)]);
        };
        let (mut inputs, mut learnt) = (inputs.clone(), Vec::new());
        for &name in gradients {
            if let Some(input) = inputs.get_mut(name.trim_start_matches("grad_")) {
                *input = input.tracked();
                learnt.push((name, input.clone()));
            }
        }
        let output = forward(&inputs)?;
        let found = output.backward_with(grad)?;
        let named = learnt.iter().filter_map(|(name, of)| Some((*name, found.get(of)?.clone())));
        Ok([("output", output.detached())].into_iter().chain(named).collect())
    })
}

fn dense_crf(params: &mut Params) -> Result<Call> {
    const GRADIENTS: [&str; 4] =
        ["grad_logits", "grad_spatial_weights", "grad_bilateral_weights", "grad_compatibility"];
    let options = ops::DenseCrf::new()
        .iterations(params.or("iterations", 10)?)
        .theta_alpha(params.or("theta_alpha", 160.0)?)
        .theta_beta(params.or("theta_beta", 3.0)?)
        .theta_gamma(params.or("theta_gamma", 3.0)?);
    Ok(by_graph(&GRADIENTS, move |inputs| {
        let [logits, spatial, bilateral, compatibility] =
            GRADIENTS.map(|name| &inputs[name.trim_start_matches("grad_")]);
        ops::dense_crf(logits, &inputs["image"], spatial, bilateral, compatibility, options)
    }))
}

fn nms(params: &mut Params) -> Result<Call> {
    let threshold: f64 = params.required("iou_threshold")?;
    let overlaps = [("union", Overlap::Union), ("smaller", Overlap::Smaller)];
    let overlap = params.choice("overlap", &overlaps)?;
    Ok(Box::new(move |inputs| {
        let options = Nms::new(threshold).overlap(overlap);
        let options = inputs.get("classes").map_or(options, |classes| options.classes(classes));
        Ok(vec![("keep", ops::nms(&inputs["boxes"], &inputs["scores"], options)?)])
    }))
}

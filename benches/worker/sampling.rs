//! The operators that sample at learned positions.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use inbounds::nn::Weights;
use inbounds::ops::{self, DeformConv2d, GridSample, PsRoiAlign, PsRoiPool};
use inbounds::{Gpu, Tensor};
use serde_json::{Value, from_value};

use crate::{Output, Work, count, number, resident};

type Inputs = HashMap<&'static str, Tensor>;
type Forward = Box<dyn Fn(&Inputs) -> inbounds::Result<Tensor>>;

/// Both passes give the gradients of the inputs that the parameter `tracked` names, in its order.
pub fn load(
    gpu: &Gpu,
    file: &Weights,
    operator: &str,
    direction: &str,
    params: &Value,
) -> Result<Work> {
    let (names, forward) = define(operator, params)?;
    let inputs = names.iter().map(|&name| Ok((name, file.tensor(gpu, name)?)));
    let mut inputs = inputs.collect::<Result<Inputs>>()?;
    match direction {
        "forward" => resident(move || forward(&inputs)),
        "forward_and_backward" => {
            let mut leaves = Vec::new();
            for name in from_value::<Vec<String>>(params["tracked"].clone())? {
                let input = inputs.get_mut(&*name).with_context(|| format!("no input {name}"))?;
                *input = input.tracked();
                leaves.push(input.clone());
            }
            let upstream = file.tensor(gpu, "grad_output")?;
            Ok(Box::new(move || {
                let gradients = forward(&inputs)?.backward_with(&upstream)?;
                upstream.gpu().synchronize()?;
                let all = leaves.iter().map(|leaf| gradients.get(leaf).cloned());
                Ok(Output::Device(all.collect::<Option<_>>().context("a gradient is missing")?))
            }))
        }
        _ => bail!("{operator} has no direction {direction:?}"),
    }
}

/// The names of an operator's inputs, and its forward pass.
fn define(operator: &str, params: &Value) -> Result<(&'static [&'static str], Forward)> {
    Ok(match operator {
        "grid_sample" => (
            &["input", "grid"],
            Box::new(|t| ops::grid_sample(&t["input"], &t["grid"], GridSample::new())),
        ),
        "deform_conv2d" => {
            let padding = [count(params, "pad_height")?, count(params, "pad_width")?];
            let options = DeformConv2d::new().stride(count(params, "stride")?).padding(padding);
            let forward = move |t: &Inputs| {
                let (bias, options) = (Some(&t["bias"]), options.mask(&t["mask"]));
                ops::deform_conv2d(&t["input"], &t["offset"], &t["weight"], bias, options)
            };
            (&["input", "offset", "weight", "mask", "bias"], Box::new(forward))
        }
        "deformable_attention" => {
            let sizes: Vec<[usize; 2]> = from_value(params["level_sizes"].clone())?;
            let forward = move |t: &Inputs| {
                ops::deformable_attention(&t["value"], &sizes, &t["locations"], &t["weights"])
            };
            (&["value", "locations", "weights"], Box::new(forward))
        }
        "ps_roi_align" => {
            let options = PsRoiAlign::new(count(params, "bins")?)
                .spatial_scale(number(params, "spatial_scale")?)
                .sampling_ratio(count(params, "sampling_ratio")?);
            let forward = move |t: &Inputs| ops::ps_roi_align(&t["input"], &t["rois"], options);
            (&["input", "rois"], Box::new(forward))
        }
        "ps_roi_pool" => {
            let scale = number(params, "spatial_scale")?;
            let options = PsRoiPool::new(count(params, "bins")?).spatial_scale(scale);
            let forward = move |t: &Inputs| ops::ps_roi_pool(&t["input"], &t["rois"], options);
            (&["input", "rois"], Box::new(forward))
        }
        _ => bail!("unknown operator {operator:?}"),
    })
}

//! This library's side of the comparison in `benches/peers`, whose `protocol.py` describes the
//! messages. It does nothing unless it is started with `--serve`.

mod sampling;
mod training;

use std::collections::{BTreeMap, HashMap};
use std::io::stdin;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use inbounds::models::{ResNet, Trunk};
use inbounds::nn::{Linear, Parameters, Pass, Weights};
use inbounds::ops::{self, Conv2d, ConvTranspose2d, PoolMode, RoiAlign, RoiPool};
use inbounds::{AdapterInfo, Gpu, Tensor, onnx};
use serde_json::{Value, json};

fn main() -> Result<()> {
    if !std::env::args().any(|argument| argument == "--serve") {
        return Ok(());
    }
    let gpu = Gpu::new()?;
    println!("{}", greeting(&gpu));
    let mut tasks = HashMap::new();
    for line in stdin().lines() {
        let reply = answer(&gpu, &mut tasks, &serde_json::from_str(&line?)?);
        println!("{}", reply.unwrap_or_else(|error| json!({ "error": format!("{error:#}") })));
    }
    Ok(())
}

fn greeting(gpu: &Gpu) -> Value {
    let describe = |adapter: &AdapterInfo| {
        json!({
            "name": adapter.name,
            "backend": adapter.backend.to_string(),
            "kind": adapter.kind.to_string(),
            "driver": adapter.driver,
        })
    };
    let build = if cfg!(debug_assertions) { " (unoptimised build)" } else { "" };
    json!({
        "version": format!("{}{build}", env!("CARGO_PKG_VERSION")),
        "adapter": describe(gpu.adapter()),
        "adapters": Gpu::adapters().iter().map(describe).collect::<Vec<_>>(),
    })
}

fn answer(gpu: &Gpu, tasks: &mut HashMap<String, Task>, request: &Value) -> Result<Value> {
    let command = text(request, "command")?;
    if command == "clear" {
        tasks.clear();
        gpu.trim_memory()?;
        return Ok(json!({}));
    }
    let key = text(request, "key")?;
    if command == "load" {
        let work = load(gpu, &request["task"])?;
        tasks.insert(key.to_owned(), Task { last: work()?, work });
        return Ok(json!({}));
    }
    let task = tasks.get_mut(key).with_context(|| format!("{key} is not loaded"))?;
    match command {
        "time" => Ok(json!({ "seconds": task.time(number(request, "seconds")?)? })),
        "save" => task.save(text(request, "path")?).map(|()| json!({})),
        _ => bail!("unknown command {command:?}"),
    }
}

/// One run, which has finished when this returns.
type Work = Box<dyn Fn() -> Result<Output>>;

enum Output {
    Host(Vec<f32>),
    /// Saved end to end.
    Device(Vec<Tensor>),
}

struct Task {
    work: Work,
    last: Output,
}

impl Task {
    /// The time of each run, repeated until `seconds` have passed.
    fn time(&mut self, seconds: f64) -> Result<Vec<f64>> {
        let mut times = Vec::new();
        while times.is_empty() || times.iter().sum::<f64>() < seconds {
            let start = Instant::now();
            self.last = (self.work)()?;
            times.push(start.elapsed().as_secs_f64());
        }
        Ok(times)
    }

    fn save(&self, path: &str) -> Result<()> {
        let values = match &self.last {
            Output::Host(values) => values,
            Output::Device(parts) => {
                &parts.iter().map(Tensor::to_vec).collect::<inbounds::Result<Vec<_>>>()?.concat()
            }
        };
        Ok(std::fs::write(path, bytemuck::cast_slice(values))?)
    }
}

fn load(gpu: &Gpu, task: &Value) -> Result<Work> {
    let file = Weights::open(text(task, "inputs")?)?;
    let (direction, params) = (text(task, "direction")?, &task["params"]);
    match text(task, "operator")? {
        "conv2d" => conv(gpu, &file, direction, params, false),
        "conv_transpose2d" => conv(gpu, &file, direction, params, true),
        "roi_pool" => roi_pool(gpu, &file, direction, params),
        "roi_align" => roi_align(gpu, &file, direction, params),
        name @ ("grid_sample"
        | "deform_conv2d"
        | "deformable_attention"
        | "ps_roi_align"
        | "ps_roi_pool") => sampling::load(gpu, &file, name, direction, params),
        "resnet18_training" => training::load(gpu, &file, params),
        "dense_crf" => dense_crf(gpu, &file, params),
        "onnx" => onnx_model(gpu, &file, params),
        "resnet18" => {
            let (parameters, pass) = (Parameters::new(gpu, 0), Pass::inference());
            let body = ResNet::new(&parameters, Trunk::ResNet18)?;
            let fc = Linear::builder(512, 1000).build(&parameters.scope("fc"))?;
            parameters.load(&file)?;
            round_trip(gpu, &file, move |image| {
                let means = ops::global_avg_pool2d(&body.forward(image, pass)?[3])?;
                fc.forward(&means.reshape([means.len() / 512, 512])?, pass)
            })
        }
        other => bail!("unknown operator {other:?}"),
    }
}

fn conv(
    gpu: &Gpu,
    file: &Weights,
    direction: &str,
    params: &Value,
    transposed: bool,
) -> Result<Work> {
    let [x, w, bias, grad] = tensors(gpu, file, ["input", "weight", "bias", "grad_output"])?;
    let (stride, groups) = (count(params, "stride")?, count(params, "groups")?);
    let padding = [count(params, "pad_height")?, count(params, "pad_width")?];
    let winograd = direction != "forward_without_winograd";
    let down = Conv2d::new().stride(stride).padding(padding).groups(groups).winograd(winograd);
    let up = ConvTranspose2d::new().stride(stride).padding(padding).groups(groups);
    let up = up.winograd(winograd);
    let forward = move |x: &Tensor, w: &Tensor| match transposed {
        false => ops::conv2d(x, w, Some(&bias), down),
        true => ops::conv_transpose2d(x, w, Some(&bias), up),
    };
    match direction {
        "round_trip" => round_trip(gpu, file, move |x| forward(x, &w)),
        "forward_without_winograd" => resident(move || forward(&x, &w)),
        "input_gradient" => resident(move || match transposed {
            false => ops::conv2d_backward_input(&grad, &w, x.shape(), down),
            true => ops::conv_transpose2d_backward_input(&grad, &w, x.shape(), up),
        }),
        "weight_gradient" => resident(move || match transposed {
            false => ops::conv2d_backward_weight(&grad, &x, w.shape(), down),
            true => ops::conv_transpose2d_backward_weight(&grad, &x, w.shape(), up),
        }),
        _ => bail!("a convolution has no direction {direction:?}"),
    }
}

fn roi_pool(gpu: &Gpu, file: &Weights, direction: &str, params: &Value) -> Result<Work> {
    let [x, rois, grad] = tensors(gpu, file, ["input", "rois", "grad_output"])?;
    let options = RoiPool::new([count(params, "bins")?; 2])
        .spatial_scale(number(params, "spatial_scale")? as f32)
        .mode(PoolMode::Max);
    match direction {
        "forward" => resident(move || ops::roi_pool(&x, &rois, options)),
        "input_gradient" => resident(move || ops::roi_pool_backward(&grad, &x, &rois, options)),
        "forward_and_backward" => both_passes(x, grad, move |x| ops::roi_pool(x, &rois, options)),
        _ => bail!("roi_pool has no direction {direction:?}"),
    }
}

fn roi_align(gpu: &Gpu, file: &Weights, direction: &str, params: &Value) -> Result<Work> {
    let [x, rois, grad] = tensors(gpu, file, ["input", "rois", "grad_output"])?;
    let options = RoiAlign::new([count(params, "bins")?; 2])
        .spatial_scale(number(params, "spatial_scale")? as f32)
        .sampling_ratio(count(params, "sampling_ratio")?)
        .aligned(true);
    match direction {
        "forward" => resident(move || ops::roi_align(&x, &rois, options)),
        "input_gradient" => {
            resident(move || ops::roi_align_backward(&grad, x.shape(), &rois, options))
        }
        "forward_and_backward" => both_passes(x, grad, move |x| ops::roi_align(x, &rois, options)),
        _ => bail!("roi_align has no direction {direction:?}"),
    }
}

/// Each run is an operator's part in a training step, and gives the gradient of `input`.
fn both_passes(
    input: Tensor,
    upstream: Tensor,
    forward: impl Fn(&Tensor) -> inbounds::Result<Tensor> + 'static,
) -> Result<Work> {
    let input = input.tracked();
    resident(move || {
        let gradients = forward(&input)?.backward_with(&upstream)?;
        Ok(gradients.get(&input).expect("the input is tracked").clone())
    })
}

/// The probabilities, from logits and a photo on the host.
fn dense_crf(gpu: &Gpu, file: &Weights, params: &Value) -> Result<Work> {
    let [spatial, bilateral, compatibility] =
        tensors(gpu, file, ["spatial_weights", "bilateral_weights", "compatibility"])?;
    let options = ops::DenseCrf::new()
        .iterations(count(params, "iterations")?)
        .theta_alpha(number(params, "theta_alpha")?)
        .theta_beta(number(params, "theta_beta")?)
        .theta_gamma(number(params, "theta_gamma")?);
    let colours = file.to_vec::<f32>("image")?;
    let shape = file.shape("image").context("no image")?.to_vec();
    round_trip(gpu, file, move |logits| {
        let image = Tensor::from_slice(logits.gpu(), &shape, &colours)?;
        let output = ops::dense_crf(logits, &image, &spatial, &bilateral, &compatibility, options)?;
        ops::softmax(&output, 1)
    })
}

/// From a model's one input on the host to all its outputs on the host, in the order of their names.
fn onnx_model(gpu: &Gpu, file: &Weights, params: &Value) -> Result<Work> {
    let model = onnx::Model::open(gpu, text(params, "model")?)?;
    let name = model.inputs().first().context("the model has no input")?.name().to_owned();
    let (values, shape) =
        (file.to_vec::<f32>(&name)?, file.shape(&name).context("no input")?.to_vec());
    Ok(Box::new(move || {
        let outputs = model.run([(&name, onnx::Value::from_slice(&shape, &values)?)])?;
        let mut all = Vec::new();
        for value in BTreeMap::from_iter(outputs.iter()).into_values() {
            match value.element_type().is_float() {
                true => all.extend(value.to_vec::<f32>()?),
                false => all.extend(value.to_vec::<i64>()?.into_iter().map(|label| label as f32)),
            }
        }
        Ok(Output::Host(all))
    }))
}

/// Each run uploads the file's `input`, computes, and reads the result back.
fn round_trip(
    gpu: &Gpu,
    file: &Weights,
    compute: impl Fn(&Tensor) -> inbounds::Result<Tensor> + 'static,
) -> Result<Work> {
    let values = file.to_vec::<f32>("input")?;
    let (gpu, shape) = (gpu.clone(), file.shape("input").context("no input")?.to_vec());
    Ok(Box::new(move || {
        Ok(Output::Host(compute(&Tensor::from_slice(&gpu, &shape, &values)?)?.to_vec()?))
    }))
}

/// Each run computes from tensors on the device, and waits for the device.
fn resident(compute: impl Fn() -> inbounds::Result<Tensor> + 'static) -> Result<Work> {
    Ok(Box::new(move || {
        let output = compute()?;
        output.gpu().synchronize()?;
        Ok(Output::Device(vec![output]))
    }))
}

fn tensors<const N: usize>(gpu: &Gpu, file: &Weights, names: [&str; N]) -> Result<[Tensor; N]> {
    let tensors: inbounds::Result<Vec<_>> = names.iter().map(|n| file.tensor(gpu, n)).collect();
    Ok(tensors?.try_into().expect("one tensor for each name"))
}

fn text<'a>(message: &'a Value, name: &str) -> Result<&'a str> {
    message[name].as_str().with_context(|| format!("{name} must be a string"))
}

fn number(message: &Value, name: &str) -> Result<f64> {
    message[name].as_f64().with_context(|| format!("{name} must be a number"))
}

fn count(message: &Value, name: &str) -> Result<usize> {
    let value = message[name].as_u64().with_context(|| format!("{name} must be a count"))?;
    Ok(value.try_into()?)
}

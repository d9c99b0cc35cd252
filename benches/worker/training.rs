//! A training step of ResNet-18, as `benches/peers/training.py` takes it in PyTorch.

use std::cell::RefCell;

use anyhow::{Context, Result, bail};
use inbounds::models::{ResNet, Trunk};
use inbounds::nn::{Linear, Optimizer, Parameters, Pass, Sgd, Weights};
use inbounds::ops::{self, CrossEntropy};
use inbounds::{Gpu, Tensor};
use serde_json::{Value, from_value};

use crate::{Output, Work, number};

/// A run gives the gradients of the weights that the parameter `checked` names, in its order.
pub fn load(gpu: &Gpu, file: &Weights, params: &Value) -> Result<Work> {
    let parameters = Parameters::new(gpu, 0);
    let body = ResNet::new(&parameters, Trunk::ResNet18)?;
    let fc = Linear::builder(512, 1000).build(&parameters.scope("fc"))?;
    parameters.load(file)?;
    parameters.unfreeze("")?;
    let sgd = Sgd::new(number(params, "learning_rate")?).momentum(number(params, "momentum")?);
    let optimizer = RefCell::new(Optimizer::sgd(&parameters, sgd)?);
    let checked: Vec<String> = from_value(params["checked"].clone())?;
    let (pixels, labels) = (file.to_vec::<f32>("input")?, file.to_vec::<i32>("labels")?);
    let shape = file.shape("input").context("no input")?.to_vec();

    Ok(Box::new(move || {
        let (gpu, pass) = (parameters.gpu(), Pass::training(0));
        let features = body.forward(&Tensor::from_slice(gpu, &shape, &pixels)?, pass)?;
        let logits = fc.forward(&ops::mean(&features[3], [2, 3])?, pass)?;
        drop(features);
        let labels = Tensor::from_slice(gpu, [labels.len()], &labels)?;
        let loss = ops::cross_entropy(&logits, &labels, CrossEntropy::new())?;
        let gradients = parameters.gradients(&loss.backward()?)?;
        let of = |name: &String| gradients.get(name).cloned().context("a gradient is missing");
        let result = checked.iter().map(of).collect::<Result<_>>()?;
        if let Some(why) = optimizer.borrow_mut().step(gradients)?.skipped {
            bail!("the step was skipped: {why}");
        }
        loss.to_scalar::<f32>()?;
        gpu.synchronize()?;
        Ok(Output::Device(result))
    }))
}

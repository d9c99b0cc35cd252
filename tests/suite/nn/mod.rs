//! Training: named weights, layers, optimisers and checkpoints.

pub mod batch_norm;
mod checkpoint;
mod cost;
mod crf;
mod detector;
mod files;
mod layers;
mod optimizer;
mod parameters;
mod sequential;
mod whole_steps;

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use inbounds::nn::{
    AdamW, BatchNorm, Checkpoint, Conv, Dropout, Linear, NamedGradients, Optimizer, Parameters,
    Pass, Sgd, Step,
};
use inbounds::ops::{Activation, Conv2d};
use inbounds::{Gpu, GpuOptions, Result, Tensor};

use crate::support::{Random, open};

/// A device that no other test uses meanwhile, for counting bytes and failing allocations.
fn alone() -> MutexGuard<'static, Gpu> {
    static GPU: LazyLock<Mutex<Gpu>> = LazyLock::new(|| open(GpuOptions::new()).into());
    GPU.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone, Copy, Debug)]
enum Method {
    Sgd,
    AdamW,
}

/// A small model with every kind of state, and its optimiser.
struct Run {
    parameters: Parameters,
    optimizer: Optimizer,
    layers: (Conv, Dropout, Linear),
}

impl Run {
    fn new(gpu: &Gpu, seed: u64, method: Method) -> Self {
        let parameters = Parameters::new(gpu, seed);
        let conv = Conv::builder(2, 3, 1).options(Conv2d::new().activation(Activation::Relu));
        let conv = conv.no_bias().build(&parameters.scope("conv")).unwrap();
        let layers = (
            conv.with_norm(BatchNorm::new(&parameters.scope("bn"), 3).unwrap()).unwrap(),
            Dropout::new(&parameters.scope("drop"), 0.25).unwrap(),
            Linear::builder(12, 2).build(&parameters.scope("fc")).unwrap(),
        );
        let optimizer = match method {
            Method::Sgd => Optimizer::sgd(&parameters, Sgd::new(0.1).momentum(0.9).clip_norm(2)),
            Method::AdamW => Optimizer::adamw(&parameters, AdamW::new(0.01)),
        };
        Self { optimizer: optimizer.unwrap(), parameters, layers }
    }

    fn forward(&self, images: &Tensor, pass: Pass) -> Result<Tensor> {
        let (conv, dropout, linear) = &self.layers;
        let features = dropout.forward(&conv.forward(images, pass)?, pass)?;
        linear.forward(&features.reshape([images.shape()[0], 12])?, pass)
    }

    /// The gradients of the batch of this number, whose images are scaled by `brightness`.
    fn gradients(&self, batch: u64, brightness: f64) -> Result<NamedGradients> {
        let (gpu, mut random) = (self.parameters.gpu(), Random::new(batch));
        let images = random.array([4, 2, 2, 2]).map(|value| value * brightness).try_upload(gpu)?;
        let output = self.forward(&images, Pass::training(1).branch(batch))?;
        self.parameters.gradients(&output.backward_with(&random.array([4, 2]).try_upload(gpu)?)?)
    }

    fn step(&mut self, batch: u64) -> Result<Step> {
        self.optimizer.step(self.gradients(batch, 1.0)?)
    }

    fn train(&mut self, batches: std::ops::Range<u64>) {
        batches.for_each(|batch| assert_eq!(self.step(batch).unwrap().skipped, None));
    }

    fn state(&self) -> Vec<u8> {
        state_of(&self.optimizer)
    }
}

/// Every bit of the weights, the statistics and the optimiser's state.
fn state_of(optimizer: &Optimizer) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    Checkpoint::save(&path, optimizer, 0, &BTreeMap::new()).unwrap();
    std::fs::read(path).unwrap()
}

fn value(parameters: &Parameters, name: &str) -> Tensor {
    parameters.get(name).unwrap_or_else(|| panic!("{name} is missing")).value()
}

//! The trained network: its weights and the names of its classes.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail};
use inbounds::Gpu;
use inbounds::nn::Weights;

use crate::common::pretrained;
use crate::common::resnet::ResNet18;

pub fn class_name(class: usize) -> &'static str {
    include_str!("../assets/imagenet-classes.txt").lines().nth(class).unwrap_or("unknown")
}

/// The network with the weights in `path`, or else with the pretrained ones.
pub fn load(gpu: &Gpu, path: Option<&Path>) -> Result<ResNet18> {
    let path = pretrained::resnet18_file(path)?;
    let weights = Weights::open(&path)?;
    let not_resnet = || format!("{} is not ResNet-18 for ImageNet", path.display());

    let mut unused: BTreeSet<_> = weights.names().collect();
    let network = ResNet18::new(|name, shape| {
        unused.remove(name);
        if let Some(found) = weights.shape(name).filter(|&found| found != shape) {
            bail!("{}: {name} has shape {found:?}, not {shape:?}", not_resnet());
        }
        Ok(weights.tensor(gpu, name)?)
    })?;
    // ResNet-34 has every tensor that ResNet-18 has, and would run and give nonsense.
    unused.retain(|name| name.starts_with("layer") && !name.ends_with("num_batches_tracked"));
    match unused.first() {
        Some(name) => bail!("{}: it also has {name:?}", not_resnet()),
        None => Ok(network),
    }
}

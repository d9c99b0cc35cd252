//! The trained network: its weights and the names of its classes.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use inbounds::Gpu;
use inbounds::nn::Weights;

use crate::common::hub::{Hub, HubFile};
use crate::common::resnet::ResNet18;

const PRETRAINED: HubFile<'static> = HubFile {
    repository: "timm/resnet18.a1_in1k",
    revision: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    name: "model.safetensors",
    bytes: 46_807_446,
    sha256: "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
};

pub fn class_name(class: usize) -> &'static str {
    include_str!("../assets/imagenet-classes.txt").lines().nth(class).unwrap_or("unknown")
}

/// The network with the weights in `path`, or else with the pretrained ones.
pub fn load(gpu: &Gpu, path: Option<&Path>) -> Result<ResNet18> {
    let path = match path {
        Some(path) => path.to_owned(),
        None => {
            Hub::from_environment().and_then(|hub| hub.fetch(&PRETRAINED)).map_err(|error| {
                let HubFile { repository, name, .. } = PRETRAINED;
                anyhow!(
                    "{error:#}\nWith no network here, copy {name} from \
                 https://huggingface.co/{repository} by other means, and pass it as --weights FILE."
                )
            })?
        }
    };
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

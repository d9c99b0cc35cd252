//! The weights of ResNet-18, trained on ImageNet.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::hub::{Hub, HubFile};

const RESNET_18: HubFile<'static> = HubFile {
    repository: "timm/resnet18.a1_in1k",
    revision: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    name: "model.safetensors",
    bytes: 46_807_446,
    sha256: "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
};

/// `path`, or else the pretrained file, which is downloaded once.
pub fn resnet18_file(path: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = path {
        return Ok(path.to_owned());
    }
    Hub::from_environment().and_then(|hub| hub.fetch(&RESNET_18)).map_err(|error| {
        let HubFile { repository, name, .. } = RESNET_18;
        anyhow!(
            "{error:#}\nWith no network here, copy {name} from \
             https://huggingface.co/{repository} by other means, and pass it as --weights FILE."
        )
    })
}

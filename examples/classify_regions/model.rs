//! The trained network: its weights and the names of its classes.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use inbounds::models::{ResNet, Trunk};
use inbounds::nn::{Linear, Parameters, Pass, Weights};
use inbounds::{Gpu, Tensor, ops};
use indicatif::{ProgressBar, ProgressStyle};

/// The pixels of the image along one side of a cell of the trunk's features.
pub const TRUNK_STRIDE: usize = 16;
pub const CLASSES: usize = 1000;

pub fn class_name(class: usize) -> &'static str {
    include_str!("../assets/imagenet-classes.txt").lines().nth(class).unwrap_or("unknown")
}

/// Its first three stages are the trunk, and the rest is the head.
pub struct ResNet18 {
    body: ResNet,
    fc: Linear,
}

impl ResNet18 {
    /// The network with the weights in `path`, or else with the pretrained ones.
    pub fn load(gpu: &Gpu, path: Option<&Path>) -> Result<Self> {
        let path = path.map_or_else(download, |path| Ok(path.into()))?;
        let (weights, parameters) = (Weights::open(&path)?, Parameters::new(gpu, 0));
        let body = ResNet::new(&parameters, Trunk::ResNet18)?;
        let fc = Linear::builder(512, CLASSES).build(&parameters.scope("fc"))?;
        let not_resnet = || format!("{} is not ResNet-18 for ImageNet", path.display());
        parameters.load(&weights).with_context(not_resnet)?;
        // ResNet-34 has every tensor that ResNet-18 has, and would run and give nonsense.
        let is_extra = |name: &&str| {
            name.starts_with("layer") && name.ends_with("weight") && parameters.get(name).is_none()
        };
        let extra = weights.names().find(is_extra).unwrap_or_default();
        ensure!(extra.is_empty(), "{}: it also has {extra:?}", not_resnet());
        Ok(Self { body, fc })
    }

    /// From normalised images `[N, 3, H, W]` to features `[N, 256, ⌈H / 16⌉, ⌈W / 16⌉]`.
    pub fn trunk(&self, images: &Tensor) -> inbounds::Result<Tensor> {
        let (body, pass) = (&self.body, Pass::inference());
        (0..3).try_fold(body.stem(images, pass)?, |map, stage| body.stage(stage, &map, pass))
    }

    /// From features `[N, 256, H, W]` to logits `[N, 1000]`.
    pub fn head(&self, features: &Tensor) -> inbounds::Result<Tensor> {
        self.classifier(&ops::global_avg_pool2d(&self.last_stage(features)?)?)
    }

    /// The head's convolutions: from `[N, 256, H, W]` to `[N, 512, ⌈H / 2⌉, ⌈W / 2⌉]`.
    pub fn last_stage(&self, features: &Tensor) -> inbounds::Result<Tensor> {
        self.body.stage(3, features, Pass::inference())
    }

    /// The head's last step: from means `[N, 512, 1, 1]` to logits `[N, 1000]`.
    pub fn classifier(&self, means: &Tensor) -> inbounds::Result<Tensor> {
        self.fc.forward(&means.reshape([means.len() / 512, 512])?, Pass::inference())
    }
}

fn download() -> Result<std::path::PathBuf> {
    let style = ProgressStyle::with_template("{bar:40} {decimal_bytes}/{decimal_total_bytes}")?;
    let bar = ProgressBar::no_length().with_style(style);
    let path = Trunk::ResNet18.pretrained(|done, total| {
        bar.set_length(total);
        bar.set_position(done);
        Ok(())
    });
    bar.finish_and_clear();
    Ok(path?)
}

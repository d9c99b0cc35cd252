//! The networks that turn photos into feature maps.

pub mod resnet;
pub mod vgg;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use image::RgbImage;
use inbounds::nn::{Conv, Init, Parameters, Pass, Weights};
use inbounds::ops::{self, Activation, Conv2d, Pool2d};
use inbounds::{Gpu, Tensor};
use serde::{Deserialize, Serialize};

use crate::common::{photo, pretrained};
use resnet::ResNet;
use vgg::Vgg16;

/// The three sizes in which an example builds its model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Form {
    /// Trained from scratch on generated scenes.
    Small,
    /// Over the frozen ResNet-18.
    Pretrained,
    /// The real architecture.
    FullSize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Architecture {
    Small,
    /// Frozen. Give it its weights with [`load_pretrained`].
    ResNet18,
    Vgg16,
    /// Its batch norms are frozen.
    ResNet101,
}

/// A network up to stride 16.
pub struct Trunk {
    layers: Layers,
    channels: &'static [usize],
}

enum Layers {
    Small(Vec<Vec<Conv>>),
    ResNet(Box<ResNet>),
    Vgg(Vgg16),
}

impl Trunk {
    pub fn new(scope: &Parameters, architecture: Architecture) -> Result<Self> {
        let (layers, channels): (_, &[usize]) = match architecture {
            Architecture::Small => (Layers::Small(small(scope)?), &SMALL_CHANNELS),
            Architecture::Vgg16 => (Layers::Vgg(Vgg16::new(scope, 1)?), &vgg::CHANNELS[2..]),
            Architecture::ResNet101 => {
                (Layers::ResNet(ResNet::of_101(scope)?.into()), &[256, 512, 1024])
            }
            Architecture::ResNet18 => {
                let network = ResNet::of_18(scope)?;
                scope.freeze("")?;
                (Layers::ResNet(network.into()), &[64, 128, 256])
            }
        };
        Ok(Self { layers, channels })
    }

    /// The maps at strides 8 and 16, from images `[N, 3, H, W]`.
    pub fn forward(&self, images: &Tensor, pass: Pass) -> Result<[Tensor; 2]> {
        let maps = self.stages(images, pass)?;
        Ok(maps.last_chunk().context("a trunk has at least two stages")?.clone())
    }

    pub fn channels(&self) -> [usize; 2] {
        [2, 1].map(|back| self.channels[self.channels.len() - back])
    }

    /// The maps at strides 4, 8 and 16. The small trunk has one at stride 2 before them.
    pub fn stages(&self, images: &Tensor, pass: Pass) -> Result<Vec<Tensor>> {
        let mut maps: Vec<Tensor> = Vec::new();
        match &self.layers {
            Layers::ResNet(network) => return network.stages(images, pass),
            Layers::Small(stages) => {
                for stage in stages {
                    maps.push(chain(stage, maps.last().unwrap_or(images), pass)?);
                }
            }
            Layers::Vgg(network) => {
                let mut map = network.stage(0, images, pass)?;
                for stage in 1..5 {
                    map = ops::max_pool2d(&map, Pool2d::new(2))?;
                    map = network.stage(stage, &map, pass)?;
                    maps.extend((stage >= 2).then(|| map.clone()));
                }
            }
        }
        Ok(maps)
    }

    pub fn stage_channels(&self) -> &[usize] {
        self.channels
    }
}

const SMALL_CHANNELS: [usize; 4] = [16, 32, 48, 48];

/// Each stage halves the size. The last two, which are cheap, have a second convolution.
fn small(scope: &Parameters) -> Result<Vec<Vec<Conv>>> {
    let (mut stages, mut inputs) = (Vec::new(), 3);
    for (index, outputs) in SMALL_CHANNELS.into_iter().enumerate() {
        let scope = scope.scope(index);
        let mut stage = vec![conv_relu(&scope.scope(0), [inputs, outputs], 3, 2)?];
        if index >= 2 {
            stage.push(conv_relu(&scope.scope(1), [outputs, outputs], 3, 1)?);
        }
        stages.push(stage);
        inputs = outputs;
    }
    Ok(stages)
}

/// A convolution from `inputs` to `outputs` channels, padded by half its kernel, and a ReLU.
pub fn conv_relu(
    scope: &Parameters,
    [inputs, outputs]: [usize; 2],
    kernel: usize,
    stride: usize,
) -> Result<Conv> {
    let options = Conv2d::new().stride(stride).padding(kernel / 2).activation(Activation::Relu);
    Ok(Conv::builder(inputs, outputs, kernel).options(options).init(Init::He).build(scope)?)
}

fn chain(layers: &[Conv], input: &Tensor, pass: Pass) -> Result<Tensor> {
    Ok(layers.iter().try_fold(input.clone(), |map, layer| layer.forward(&map, pass))?)
}

/// Gives a ResNet-18 trunk the weights in `path`, or else the pretrained ones.
pub fn load_pretrained(scope: &Parameters, path: Option<&Path>) -> Result<()> {
    let path = pretrained::resnet18_file(path)?;
    let weights = Weights::open(&path)?;
    // ResNet-34 has every tensor that ResNet-18 has, and would run and give nonsense.
    let is_deeper = weights.shape("layer1.2.conv1.weight").is_some();
    ensure!(!is_deeper, "{} is a deeper network than ResNet-18", path.display());
    Ok(scope.load(&weights)?)
}

/// How a channel's values from 0 to 255 become a network's input: (value − mean) / deviation.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Normalisation {
    mean: [f32; 3],
    deviation: [f32; 3],
}

impl Normalisation {
    pub const IMAGENET: Self =
        Self { mean: [123.675, 116.28, 103.53], deviation: [58.395, 57.12, 57.375] };

    /// Normalises `colours`, which are `[N, 3, H, W]`.
    pub fn apply(&self, colours: &Tensor) -> Result<Tensor> {
        let by_channel = |values: &[f32]| Tensor::from_slice(colours.gpu(), [3, 1, 1], values);
        Ok(ops::div(&ops::sub(colours, &by_channel(&self.mean)?)?, &by_channel(&self.deviation)?)?)
    }

    /// The photo as `[1, 3, H, W]`, with zeros at the right and the bottom up to a `multiple`.
    pub fn tensor(&self, gpu: &Gpu, photo: &RgbImage, multiple: usize) -> Result<Tensor> {
        let (width, height) = (photo.width() as usize, photo.height() as usize);
        let [rows, columns] = [height, width].map(|side| side.next_multiple_of(multiple));
        let mut padded = vec![0.0; 3 * rows * columns];
        for (row, values) in
            photo::planes(photo, self.mean, self.deviation).chunks(width).enumerate()
        {
            let start = (row / height * rows + row % height) * columns;
            padded[start..start + width].copy_from_slice(values);
        }
        Ok(Tensor::from_slice(gpu, [1, 3, rows, columns], &padded)?)
    }
}

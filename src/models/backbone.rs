//! What the systems have below their own layers.

use super::pyramid::size;
use super::resnet::chain;
use super::{FeaturePyramid, ResNet};
use crate::nn::{Conv, Init, Parameters, Pass};
use crate::ops::{self, Activation, Conv2d, Pool2d, Resize};
use crate::{Result, Tensor};

pub const VGG_CHANNELS: [usize; 5] = [64, 128, 256, 512, 512];
const SMALL_CHANNELS: [usize; 4] = [16, 32, 48, 48];

/// From images to maps, each at twice the stride of the one before. The first is at stride 4.
#[derive(Clone, Debug)]
pub enum Body {
    /// For generated scenes.
    Small(Vec<Vec<Conv>>),
    ResNet(Box<ResNet>),
    Vgg(Vgg16),
}

impl Body {
    /// Each stage halves the size. The last two, which are cheap, have a second convolution.
    pub fn small(scope: &Parameters) -> Result<Self> {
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
        Ok(Self::Small(stages))
    }

    pub fn channels(&self) -> &[usize] {
        match self {
            Self::Small(_) => &SMALL_CHANNELS[1..],
            Self::ResNet(network) => network.channels(),
            Self::Vgg(_) => &VGG_CHANNELS[2..],
        }
    }

    pub fn forward(&self, images: &Tensor, pass: Pass) -> Result<Vec<Tensor>> {
        let (stages, pools) = match self {
            Self::ResNet(network) => return network.forward(images, pass),
            Self::Small(stages) => (stages, false),
            Self::Vgg(network) => (&network.0, true),
        };
        let (mut map, mut maps) = (images.clone(), Vec::new());
        for (index, stage) in stages.iter().enumerate() {
            if pools && index > 0 {
                map = ops::max_pool2d(&map, Pool2d::new(2))?;
            }
            map = chain(stage, &map, pass)?;
            maps.extend((index + 3 >= stages.len()).then(|| map.clone()));
        }
        Ok(maps)
    }
}

/// VGG16's convolutions, in five stages named `conv1` to `conv5`. The pools are the caller's.
#[derive(Clone, Debug)]
pub struct Vgg16(pub Vec<Vec<Conv>>);

impl Vgg16 {
    /// The very first convolution is padded by `first_padding`, and the others by 1.
    pub fn new(scope: &Parameters, first_padding: usize) -> Result<Self> {
        let (mut stages, mut inputs, mut padding) = (Vec::new(), 3, first_padding);
        for (stage, (outputs, depth)) in (1..).zip(VGG_CHANNELS.into_iter().zip([2, 2, 3, 3, 3])) {
            let mut layers = Vec::new();
            for index in 1..=depth {
                let options = Conv2d::new().padding(padding).activation(Activation::Relu);
                let layer = Conv::builder(inputs, outputs, 3).options(options).init(Init::He);
                layers.push(layer.build(&scope.scope(format!("conv{stage}.{index}")))?);
                (inputs, padding) = (outputs, 1);
            }
            stages.push(layers);
        }
        Ok(Self(stages))
    }
}

/// What a detector makes of its body's maps.
#[derive(Clone, Debug)]
pub enum Neck {
    None,
    /// Narrows the maps at strides 8 and 16, and adds what the coarse one knows to the fine one.
    Pair {
        fine: Box<Conv>,
        coarse: Box<Conv>,
    },
    Pyramid(FeaturePyramid),
}

impl Neck {
    pub fn pair(scope: &Parameters, inputs: &[usize], outputs: usize) -> Result<Self> {
        Ok(Self::Pair {
            fine: conv_relu(&scope.scope("fine"), [inputs[0], outputs], 1, 1)?.into(),
            coarse: conv_relu(&scope.scope("coarse"), [inputs[1], outputs], 3, 1)?.into(),
        })
    }

    pub fn forward(&self, maps: &[Tensor], pass: Pass) -> Result<Vec<Tensor>> {
        match self {
            Self::None => Ok(maps.into()),
            Self::Pyramid(pyramid) => pyramid.forward(maps, pass),
            Self::Pair { fine, coarse } => {
                let coarse = coarse.forward(&maps[1], pass)?;
                let enlarged = ops::resize(&coarse, size(&maps[0]), Resize::Nearest)?;
                Ok(vec![fine.forward_with_residual(&maps[0], &enlarged, pass)?, coarse])
            }
        }
    }
}

/// A convolution from `inputs` to `outputs` channels, padded by half its kernel, and a ReLU.
pub fn conv_relu(
    scope: &Parameters,
    [inputs, outputs]: [usize; 2],
    kernel: usize,
    stride: usize,
) -> Result<Conv> {
    let options = Conv2d::new().stride(stride).padding(kernel / 2).activation(Activation::Relu);
    Conv::builder(inputs, outputs, kernel).options(options).init(Init::He).build(scope)
}

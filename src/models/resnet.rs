//! The ResNets, with torchvision's names and frozen batch norms.

use std::fmt;
use std::str::FromStr;

use crate::error::one_of;
use crate::nn::{BatchNorm, Conv, Init, Parameters, Pass};
use crate::ops::{self, Activation, Conv2d, Pool2d};
use crate::{Error, Result, Tensor};

/// Which [`ResNet`]. It prints and parses as `resnet18`, `resnet34` or `resnet50`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Trunk {
    /// The fastest.
    #[default]
    ResNet18,
    /// About twice the work.
    ResNet34,
    /// With four times as many channels.
    ResNet50,
}

impl Trunk {
    pub(crate) const ALL: [Self; 3] = [Self::ResNet18, Self::ResNet34, Self::ResNet50];

    /// The kind of its blocks, and how many each stage has.
    pub(super) fn design(self) -> (Kind, [usize; 4]) {
        match self {
            Self::ResNet18 => (Kind::Basic, [2; 4]),
            Self::ResNet34 => (Kind::Basic, [3, 4, 6, 3]),
            Self::ResNet50 => (Kind::Bottleneck, [3, 4, 6, 3]),
        }
    }
}

impl fmt::Display for Trunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["resnet18", "resnet34", "resnet50"][*self as usize])
    }
}

impl FromStr for Trunk {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        one_of("Trunk::from_str", text, &Self::ALL)
    }
}

/// A ResNet without its classifier: a stem, and the stages `layer1` to `layer4`, at strides 4 to 32.
///
/// Its batch norms are frozen, as a detector's are. So start it from trained weights, which
/// torchvision and timm store under the same names.
#[derive(Clone, Debug)]
pub struct ResNet {
    stem: Conv,
    stages: Vec<Stage>,
    channels: Vec<usize>,
}

impl ResNet {
    /// Adds its weights to `scope`.
    pub fn new(scope: &Parameters, trunk: Trunk) -> Result<Self> {
        Self::with_stages(scope, trunk, 4)
    }

    /// As [`new`](Self::new), with only the first 1 to 4 stages.
    pub fn with_stages(scope: &Parameters, trunk: Trunk, count: usize) -> Result<Self> {
        let (kind, blocks) = trunk.design();
        if !(1..=blocks.len()).contains(&count) {
            let message = format!("a ResNet has from 1 to 4 stages, not {count}");
            return Err(Error::InvalidArgument { op: "ResNet::with_stages", message });
        }
        Self::of_blocks(scope, kind, &blocks[..count])
    }

    pub(super) fn of_blocks(scope: &Parameters, kind: Kind, blocks: &[usize]) -> Result<Self> {
        let stem = layer(scope, ["conv1", "bn1"], [3, 64, 7, 2], Activation::Relu, Init::He)?;
        let first = if kind == Kind::Basic { 64 } else { 256 };
        let channels = Vec::from_iter((0..blocks.len()).map(|index| first << index));
        let (mut stages, mut inputs) = (Vec::new(), 64);
        for (number, (&outputs, &blocks)) in (1..).zip(channels.iter().zip(blocks)) {
            let scope = scope.scope(format!("layer{number}"));
            stages.push(Stage::new(&scope, kind, [inputs, outputs], blocks, number.min(2))?);
            inputs = outputs;
        }
        Ok(Self { stem, stages, channels })
    }

    /// The channels of each stage's map.
    pub fn channels(&self) -> &[usize] {
        &self.channels
    }

    /// Each stage's map, from normalised images `[N, 3, H, W]`.
    pub fn forward(&self, images: &Tensor, pass: Pass) -> Result<Vec<Tensor>> {
        let mut maps = vec![self.stem(images, pass)?];
        for (index, stage) in self.stages.iter().enumerate() {
            maps.push(stage.forward(&maps[index], pass)?);
        }
        Ok(maps.split_off(1))
    }

    /// The first convolution and its pool: what stage 0 takes.
    pub fn stem(&self, images: &Tensor, pass: Pass) -> Result<Tensor> {
        ops::max_pool2d(&self.stem.forward(images, pass)?, Pool2d::new(3).stride(2).padding(1))
    }

    /// One stage, counted from 0, such as the last one on pooled regions.
    pub fn stage(&self, index: usize, input: &Tensor, pass: Pass) -> Result<Tensor> {
        let stage = self.stages.get(index).ok_or_else(|| Error::InvalidArgument {
            op: "ResNet::stage",
            message: format!("there are {} stages, so none is number {index}", self.stages.len()),
        })?;
        stage.forward(input, pass)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Two 3×3 convolutions.
    Basic,
    /// A narrow 3×3 convolution between two of 1×1.
    Bottleneck,
}

/// Blocks, of which the first changes the channels and has the stride.
#[derive(Clone, Debug)]
pub(super) struct Stage(Vec<Block>);

impl Stage {
    pub fn new(
        scope: &Parameters,
        kind: Kind,
        [inputs, outputs]: [usize; 2],
        blocks: usize,
        stride: usize,
    ) -> Result<Self> {
        let block = |index| match index {
            0 => Block::new(&scope.scope(index), kind, [inputs, outputs], stride),
            _ => Block::new(&scope.scope(index), kind, [outputs, outputs], 1),
        };
        (0..blocks).map(block).collect::<Result<_>>().map(Self)
    }

    pub fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        self.0.iter().try_fold(input.clone(), |map, block| block.forward(&map, pass))
    }
}

#[derive(Clone, Debug)]
struct Block {
    body: Vec<Conv>,
    /// Adds the shortcut before its ReLU.
    last: Conv,
    downsample: Option<Conv>,
}

impl Block {
    fn new(
        scope: &Parameters,
        kind: Kind,
        [inputs, outputs]: [usize; 2],
        stride: usize,
    ) -> Result<Self> {
        let numbered = |number: usize, shape, init| {
            let names = [format!("conv{number}"), format!("bn{number}")];
            layer(scope, [&names[0], &names[1]], shape, Activation::Relu, init)
        };
        let narrow = outputs / 4;
        let (body, last) = match kind {
            Kind::Basic => (vec![[inputs, outputs, 3, stride]], [outputs, outputs, 3, 1]),
            Kind::Bottleneck => {
                (vec![[inputs, narrow, 1, 1], [narrow, narrow, 3, stride]], [narrow, outputs, 1, 1])
            }
        };
        let downsample = || {
            let (names, shape) = (["downsample.0", "downsample.1"], [inputs, outputs, 1, stride]);
            layer(scope, names, shape, Activation::Identity, Init::Xavier)
        };
        Ok(Self {
            // Small, so that random weights do not double the variance in every block.
            last: numbered(body.len() + 1, last, Init::Normal(0.01))?,
            body: (1..)
                .zip(body)
                .map(|(n, shape)| numbered(n, shape, Init::He))
                .collect::<Result<_>>()?,
            downsample: (inputs != outputs).then(downsample).transpose()?,
        })
    }

    fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        let shortcut = chain(self.downsample.as_slice(), input, pass)?;
        self.last.forward_with_residual(&chain(&self.body, input, pass)?, &shortcut, pass)
    }
}

fn layer(
    scope: &Parameters,
    [conv, norm]: [&str; 2],
    [inputs, outputs, kernel, stride]: [usize; 4],
    activation: Activation,
    init: Init,
) -> Result<Conv> {
    let options = Conv2d::new().stride(stride).padding(kernel / 2).activation(activation);
    let builder = Conv::builder(inputs, outputs, kernel).options(options).init(init).no_bias();
    let layer = builder.build(&scope.scope(conv))?;
    let layer = layer.with_norm(BatchNorm::new(&scope.scope(norm), outputs)?)?;
    scope.freeze(norm)?;
    Ok(layer)
}

pub(super) fn chain(layers: &[Conv], input: &Tensor, pass: Pass) -> Result<Tensor> {
    layers.iter().try_fold(input.clone(), |map, layer| layer.forward(&map, pass))
}

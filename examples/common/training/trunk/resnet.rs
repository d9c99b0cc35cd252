//! ResNet-18 and ResNet-101 up to `layer3`, with torchvision's names and frozen batch norms.

use anyhow::Result;
use inbounds::Tensor;
use inbounds::nn::{BatchNorm, Conv, Init, Parameters, Pass};
use inbounds::ops::{self, Activation, Conv2d, Pool2d};

pub struct ResNet {
    stem: Conv,
    stages: Vec<Stage>,
}

impl ResNet {
    pub fn of_18(scope: &Parameters) -> Result<Self> {
        Self::new(scope, Kind::Basic, [(64, 2), (128, 2), (256, 2)])
    }

    pub fn of_101(scope: &Parameters) -> Result<Self> {
        Self::new(scope, Kind::Bottleneck, [(256, 3), (512, 4), (1024, 23)])
    }

    /// Each stage has a number of channels and of blocks.
    fn new(scope: &Parameters, kind: Kind, sizes: [(usize, usize); 3]) -> Result<Self> {
        let stem = layer(scope, ["conv1", "bn1"], [3, 64, 7, 2], Activation::Relu, Init::He)?;
        let (mut stages, mut inputs) = (Vec::new(), 64);
        for (number, (outputs, blocks)) in (1..).zip(sizes) {
            let scope = scope.scope(format!("layer{number}"));
            stages.push(Stage::new(&scope, kind, [inputs, outputs], blocks, number.min(2))?);
            inputs = outputs;
        }
        Ok(Self { stem, stages })
    }

    /// The maps at strides 4, 8 and 16.
    pub fn stages(&self, images: &Tensor, pass: Pass) -> Result<Vec<Tensor>> {
        let pooling = Pool2d::new(3).stride(2).padding(1);
        let mut maps = vec![ops::max_pool2d(&self.stem.forward(images, pass)?, pooling)?];
        for (index, stage) in self.stages.iter().enumerate() {
            maps.push(stage.forward(&maps[index], pass)?);
        }
        Ok(maps.split_off(1))
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// Two 3×3 convolutions.
    Basic,
    /// A narrow 3×3 convolution between two of 1×1.
    Bottleneck,
}

/// Blocks, of which the first changes the channels and has the stride.
pub struct Stage(Vec<Block>);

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
        let shortcut = super::chain(self.downsample.as_slice(), input, pass)?;
        Ok(self.last.forward_with_residual(
            &super::chain(&self.body, input, pass)?,
            &shortcut,
            pass,
        )?)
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

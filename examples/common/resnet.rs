//! ResNet-18 for inference. Each batch norm, ReLU and residual sum is part of a convolution.

use inbounds::ops::{self, Activation, BatchNormStats, Conv2d, Pool2d};
use inbounds::{Error, Result, Tensor};

/// The pixels of the image along one side of a cell of the trunk's features.
pub const TRUNK_STRIDE: usize = 16;
pub const CLASSES: usize = 1000;

pub struct ResNet18 {
    stem: Layer,
    /// `layer1` to `layer3`.
    trunk: Vec<Block>,
    /// `layer4`.
    head: Vec<Block>,
    fc_weight: Tensor,
    fc_bias: Tensor,
}

impl ResNet18 {
    /// Builds the network from `source`, which is given the name of each tensor, as torchvision and
    /// timm spell it, and the shape that it must have. A `running_var` must not be negative.
    pub fn new<E: From<Error>>(
        mut source: impl FnMut(&str, &[usize]) -> Result<Tensor, E>,
    ) -> Result<Self, E> {
        let stem = Layer::new(&mut source, "conv1", "bn1", [64, 3, 7, 7], 2)?;
        let (mut trunk, mut inputs) = (Vec::new(), 64);
        for (stage, outputs) in [(1, 64), (2, 128), (3, 256), (4, 512)] {
            for index in 0..2 {
                let name = format!("layer{stage}.{index}");
                trunk.push(Block::new(&mut source, &name, inputs, outputs)?);
                inputs = outputs;
            }
        }
        let head = trunk.split_off(6);
        let fc_weight = source("fc.weight", &[CLASSES, 512])?;
        Ok(Self { stem, trunk, head, fc_weight, fc_bias: source("fc.bias", &[CLASSES])? })
    }

    /// From normalised images `[N, 3, H, W]` to features `[N, 256, ⌈H / 16⌉, ⌈W / 16⌉]`.
    pub fn trunk(&self, images: &Tensor) -> Result<Tensor> {
        let pooling = Pool2d::new(3).stride(2).padding(1);
        let relu = Conv2d::new().activation(Activation::Relu);
        let pooled = ops::max_pool2d(&self.stem.forward(images, relu)?, pooling)?;
        self.trunk.iter().try_fold(pooled, |features, block| block.forward(&features))
    }

    /// From features `[N, 256, H, W]` to logits `[N, 1000]`.
    pub fn head(&self, features: &Tensor) -> Result<Tensor> {
        self.classifier(&ops::global_avg_pool2d(&self.last_stage(features)?)?)
    }

    /// From normalised images `[N, 3, H, W]` to logits `[N, 1000]`.
    pub fn forward(&self, images: &Tensor) -> Result<Tensor> {
        self.head(&self.trunk(images)?)
    }

    /// The head's convolutions: from `[N, 256, H, W]` to `[N, 512, ⌈H / 2⌉, ⌈W / 2⌉]`.
    pub fn last_stage(&self, features: &Tensor) -> Result<Tensor> {
        self.head.iter().try_fold(features.clone(), |features, block| block.forward(&features))
    }

    /// The head's last step: from means `[N, 512, 1, 1]` to logits `[N, 1000]`.
    pub fn classifier(&self, means: &Tensor) -> Result<Tensor> {
        let means = means.reshape([means.len() / 512, 512])?;
        ops::linear(&means, &self.fc_weight, Some(&self.fc_bias))
    }
}

/// Two 3×3 convolutions, and a shortcut around them.
struct Block {
    first: Layer,
    second: Layer,
    /// Where the block halves the size and doubles the channels, its shortcut must too.
    downsample: Option<Layer>,
}

impl Block {
    fn new<E: From<Error>>(
        source: &mut impl FnMut(&str, &[usize]) -> Result<Tensor, E>,
        name: &str,
        inputs: usize,
        outputs: usize,
    ) -> Result<Self, E> {
        let stride = outputs / inputs;
        let mut layer = |conv: &str, norm: &str, shape, stride| {
            Layer::new(source, &format!("{name}.{conv}"), &format!("{name}.{norm}"), shape, stride)
        };
        Ok(Self {
            first: layer("conv1", "bn1", [outputs, inputs, 3, 3], stride)?,
            second: layer("conv2", "bn2", [outputs, outputs, 3, 3], 1)?,
            downsample: (stride > 1)
                .then(|| layer("downsample.0", "downsample.1", [outputs, inputs, 1, 1], stride))
                .transpose()?,
        })
    }

    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let shortcut = match &self.downsample {
            Some(layer) => layer.forward(input, Conv2d::new())?,
            None => input.clone(),
        };
        let relu = Conv2d::new().activation(Activation::Relu);
        self.second.forward(&self.first.forward(input, relu)?, relu.residual(&shortcut))
    }
}

/// A convolution with the batch norm after it folded in.
struct Layer {
    weight: Tensor,
    bias: Tensor,
    stride: usize,
    padding: usize,
}

impl Layer {
    fn new<E: From<Error>>(
        source: &mut impl FnMut(&str, &[usize]) -> Result<Tensor, E>,
        conv: &str,
        norm: &str,
        shape: [usize; 4],
        stride: usize,
    ) -> Result<Self, E> {
        let weight = source(&format!("{conv}.weight"), &shape)?;
        let mut statistic = |name: &str| source(&format!("{norm}.{name}"), &shape[..1]);
        let (scale, shift) = (statistic("weight")?, statistic("bias")?);
        let (mean, variance) = (statistic("running_mean")?, statistic("running_var")?);
        let norm = BatchNormStats::new(&scale, &shift, &mean, &variance).epsilon(1e-5);
        let (weight, bias) = ops::fold_batch_norm(&weight, None, norm)?;
        Ok(Self { weight, bias, stride, padding: shape[3] / 2 })
    }

    /// `fused` says what happens to the result before it is stored.
    fn forward(&self, input: &Tensor, fused: Conv2d<'_>) -> Result<Tensor> {
        let options = fused.stride(self.stride).padding(self.padding);
        ops::conv2d(input, &self.weight, Some(&self.bias), options)
    }
}

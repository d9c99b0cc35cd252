//! VGG16's convolutions.

use anyhow::Result;
use inbounds::Tensor;
use inbounds::nn::{Conv, Init, Parameters, Pass};
use inbounds::ops::{Activation, Conv2d};

pub const CHANNELS: [usize; 5] = [64, 128, 256, 512, 512];
const DEPTHS: [usize; 5] = [2, 2, 3, 3, 3];

/// Five stages, named `conv1` to `conv5`. The pools between them are the caller's.
pub struct Vgg16(Vec<Vec<Conv>>);

impl Vgg16 {
    /// The very first convolution is padded by `first_padding`, and the others by 1.
    pub fn new(scope: &Parameters, first_padding: usize) -> Result<Self> {
        let (mut stages, mut inputs, mut padding) = (Vec::new(), 3, first_padding);
        for (stage, (outputs, depth)) in (1..).zip(CHANNELS.into_iter().zip(DEPTHS)) {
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

    /// The convolutions and ReLUs of a stage, counted from 0.
    pub fn stage(&self, index: usize, input: &Tensor, pass: Pass) -> Result<Tensor> {
        super::chain(&self.0[index], input, pass)
    }
}

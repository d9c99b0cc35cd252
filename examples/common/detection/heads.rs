//! Layers that more than one detector has.

use anyhow::Result;
use inbounds::Tensor;
use inbounds::nn::{Conv, Dropout, Init, Linear, Parameters, Pass};
use inbounds::ops::{self, Conv2d, Resize};

use crate::training::trunk::conv_relu;

/// A convolution that scores anchors. It starts near zero, and keeps the map's size.
pub fn anchor_head(
    scope: &Parameters,
    [inputs, outputs]: [usize; 2],
    [height, width]: [usize; 2],
) -> Result<Conv> {
    let options = Conv2d::new().padding([height / 2, width / 2]);
    let builder = Conv::builder(inputs, outputs, [height, width]).options(options);
    Ok(builder.init(Init::Normal(0.01)).build(scope)?)
}

/// Narrows the maps of a shallow trunk, and adds what the coarse one knows to the fine one.
pub struct Neck {
    coarse: Conv,
    fine: Conv,
}

impl Neck {
    pub fn new(scope: &Parameters, [fine, coarse]: [usize; 2], outputs: usize) -> Result<Self> {
        Ok(Self {
            coarse: conv_relu(&scope.scope("coarse"), [coarse, outputs], 3, 1)?,
            fine: conv_relu(&scope.scope("fine"), [fine, outputs], 1, 1)?,
        })
    }

    pub fn forward(&self, [fine, coarse]: &[Tensor; 2], pass: Pass) -> Result<[Tensor; 2]> {
        let coarse = self.coarse.forward(coarse, pass)?;
        let enlarged = ops::resize(&coarse, [fine.shape()[2], fine.shape()[3]], Resize::Nearest)?;
        Ok([self.fine.forward_with_residual(fine, &enlarged, pass)?, coarse])
    }
}

/// Fully connected layers from a region's features to its class, and to deltas for each class.
pub struct BoxHead {
    hidden: Vec<(Linear, Dropout)>,
    classes: Linear,
    deltas: Linear,
}

impl BoxHead {
    /// `widths` are the features of a region, and then those of each hidden layer.
    pub fn new(
        scope: &Parameters,
        widths: &[usize],
        dropout: f64,
        labels: usize,
        columns: usize,
    ) -> Result<Self> {
        let hidden = widths.windows(2).enumerate().map(|(index, pair)| {
            let scope = scope.scope("hidden").scope(index);
            let layer = Linear::builder(pair[0], pair[1]).init(Init::Xavier).build(&scope)?;
            Ok((layer, Dropout::new(&scope, dropout)?))
        });
        let output = |name, outputs, deviation| {
            let builder = Linear::builder(widths[widths.len() - 1], outputs);
            builder.init(Init::Normal(deviation)).build(&scope.scope(name))
        };
        Ok(Self {
            hidden: hidden.collect::<Result<_>>()?,
            classes: output("classes", labels, 0.01)?,
            deltas: output("deltas", labels * columns, 0.001)?,
        })
    }

    /// From `[K, ..]` to logits and deltas.
    pub fn forward(&self, regions: &Tensor, pass: Pass) -> Result<[Tensor; 2]> {
        let shape = regions.shape();
        let mut features = regions.reshape([shape[0], shape[1..].iter().product()])?;
        for (layer, dropout) in &self.hidden {
            features = dropout.forward(&ops::relu(&layer.forward(&features, pass)?)?, pass)?;
        }
        Ok([self.classes.forward(&features, pass)?, self.deltas.forward(&features, pass)?])
    }
}

//! Layers and anchors that more than one detector has.

use serde::{Deserialize, Serialize};

use crate::detection::{self, Anchors, BoxFormat};
use crate::models::pyramid::size;
use crate::nn::{Conv, Dropout, Init, Linear, Parameters, Pass};
use crate::ops::{self, Conv2d, Pool2d};
use crate::{Result, Tensor};

/// The anchors in each cell of one map: every size, with every ratio, at every angle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AnchorGrid {
    pub stride: usize,
    /// Square roots of areas, in pixels.
    pub sizes: Vec<f64>,
    /// Height over width.
    pub ratios: Vec<f64>,
    /// Clockwise. Upright anchors have none.
    pub degrees: Vec<f64>,
}

impl AnchorGrid {
    pub fn is_valid(&self) -> bool {
        let is_short =
            [&self.sizes, &self.ratios, &self.degrees].iter().all(|list| list.len() <= 16);
        is_short && self.per_cell() > 0
    }

    pub fn anchors(&self, format: BoxFormat) -> Anchors {
        let upright = Anchors::new(self.stride, &self.sizes, &self.ratios);
        match format {
            BoxFormat::Rotated(angles) => upright.rotated(angles, &self.degrees),
            _ => upright,
        }
    }

    pub fn per_cell(&self) -> usize {
        self.sizes.len() * self.ratios.len() * self.degrees.len().max(1)
    }

    /// The channels of a head for this grid.
    pub fn outputs(&self, format: BoxFormat) -> usize {
        self.per_cell() * (1 + format.columns())
    }
}

/// Whole sizes from the first to the second, each at most twice the one before.
pub fn sizes_between([smallest, largest]: [f64; 2]) -> Vec<f64> {
    let gaps = (largest / smallest).log2().ceil().clamp(1.0, 6.0);
    let size = |index: u32| smallest * (largest / smallest).powf(f64::from(index) / gaps);
    (0..=gaps as u32).map(|index| size(index).round()).collect()
}

/// What the first stage says of the N anchors of one grid.
pub struct AnchorOutputs {
    /// The height and width of the grid.
    pub cells: [usize; 2],
    /// `[B, N, 1 + D]`: each anchor's objectness and deltas.
    pub rows: Tensor,
}

impl AnchorOutputs {
    /// From a head's output `[B, A × (1 + D), H, W]`.
    pub fn of(map: &Tensor, format: BoxFormat) -> Result<Self> {
        Ok(Self { cells: size(map), rows: detection::per_anchor(map, 1 + format.columns())? })
    }
}

/// A convolution that scores anchors. It starts near zero, and keeps the map's size.
pub fn anchor_head(
    scope: &Parameters,
    [inputs, outputs]: [usize; 2],
    [height, width]: [usize; 2],
) -> Result<Conv> {
    let options = Conv2d::new().padding([height / 2, width / 2]);
    let builder = Conv::builder(inputs, outputs, [height, width]).options(options);
    builder.init(Init::Normal(0.01)).build(scope)
}

/// A pyramid's maps, and a coarser one of every other cell of the last.
pub fn with_coarser(maps: &[Tensor]) -> Result<Vec<Tensor>> {
    let coarser = ops::max_pool2d(&maps[maps.len() - 1], Pool2d::new(1).stride(2))?;
    Ok(maps.iter().cloned().chain([coarser]).collect())
}

/// Fully connected layers from a region's features to its class, and to deltas for each class.
#[derive(Debug)]
pub struct BoxHead {
    hidden: Vec<(Linear, Dropout)>,
    classes: Linear,
    deltas: Linear,
}

impl BoxHead {
    pub const OWN_NAMES: [&str; 4] =
        ["head.hidden.0", "head.hidden.1", "head.classes", "head.deltas"];

    /// `widths` are the features of a region, and then those of up to two hidden layers. `names`
    /// are those layers' scopes, and then the outputs'.
    pub fn new(
        scope: &Parameters,
        names: [&str; 4],
        widths: &[usize],
        dropout: f64,
        [labels, columns]: [usize; 2],
    ) -> Result<Self> {
        let hidden = widths.windows(2).zip(names).map(|(pair, name)| {
            let scope = scope.scope(name);
            let layer = Linear::builder(pair[0], pair[1]).init(Init::Xavier).build(&scope)?;
            Ok((layer, Dropout::new(&scope, dropout)?))
        });
        let output = |name, outputs, deviation| {
            let builder = Linear::builder(widths[widths.len() - 1], outputs);
            builder.init(Init::Normal(deviation)).build(&scope.scope(name))
        };
        Ok(Self {
            hidden: hidden.collect::<Result<_>>()?,
            classes: output(names[2], labels, 0.01)?,
            deltas: output(names[3], labels * columns, 0.001)?,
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

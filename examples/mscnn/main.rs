//! Trains MS-CNN. Heads at four strides propose boxes, each of the size that suits it; then each
//! box is pooled twice, alone and with its surroundings, to be classified and corrected.
//!
//!     cargo run --release --example mscnn -- --data VOC2007 --out run

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/detection/mod.rs"]
mod detection;
#[cfg(test)]
mod tests;
#[path = "../common/training/mod.rs"]
mod training;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use inbounds::Tensor;
use inbounds::detection::BoxFormat;
use inbounds::nn::{Conv, Parameters, Pass};
use inbounds::ops::{self, Pool2d, RoiPool};

use detection::description::{AnchorGrid, Description, Pooling};
use detection::heads::{BoxHead, anchor_head};
use detection::scenes::Scenery;
use detection::{Detector, FullSize, Recipe, command};
use training::arguments::Arguments;
use training::run::Defaults;
use training::trunk::{Architecture, Form, conv_relu};

const STRIDES: [usize; 4] = [8, 16, 32, 64];
/// Each stride has a head with each of these kernels.
const KERNELS: [[usize; 2]; 2] = [[5, 3], [7, 5]];
const BINS: [usize; 2] = [7, 5];

/// Trains MS-CNN on generated scenes or on a Pascal VOC folder, and finds objects with it.
#[derive(Parser)]
#[command(name = Mscnn::NAME)]
struct Command {
    #[command(flatten)]
    arguments: Arguments,
}

fn main() -> ExitCode {
    let Command { arguments } = Command::parse();
    training::exit_code(command::run::<Mscnn>(&arguments, None, &mut std::io::stdout()))
}

struct Mscnn {
    /// Keeps the gradients of the finest heads from swamping the trunk.
    buffer: Conv,
    /// Makes the map at stride 32.
    deeper: Conv,
    heads: Vec<Conv>,
    /// Joins a box's features with those of its context.
    joint: Conv,
    head: BoxHead,
}

impl Detector for Mscnn {
    const NAME: &str = "mscnn";
    const FORMAT: BoxFormat = BoxFormat::Upright;
    const SCENES: (Scenery, Defaults) = (
        Scenery { side: 128, sizes: 18.0..100.0, elongations: 1.0..1.7, rotated: false },
        Defaults { steps: 400, epochs: 0, batch: 4, learning_rate: 2e-3 },
    );
    const FULL_SIZE: FullSize = FullSize {
        title: "MS-CNN over VGG16",
        trunk: Architecture::Vgg16,
        frozen: &["conv1", "conv2"],
        images: [4, 3, 768, 1024],
        classes: 2,
    };

    fn recipe(form: Form) -> Recipe {
        let published = Recipe {
            pooling: Pooling::Pool,
            anchor_overlaps: [0.2, 0.5],
            anchors: 256,
            hard_negatives: 1.0,
            candidates: 3000,
            proposal_overlap: 0.65,
            proposals: 2000,
            regions: 32,
            detection_overlap: 0.4,
        };
        // Hard negatives alone stall a network that knows nothing yet.
        let short = Recipe { hard_negatives: 0.5, ..published };
        match form {
            Form::Small => {
                Recipe { anchors: 96, candidates: 300, proposals: 48, regions: 24, ..short }
            }
            Form::Pretrained => Recipe { proposals: 300, regions: 96, ..short },
            Form::FullSize => published,
        }
    }

    /// A head's anchor is in proportion to what its kernel covers.
    fn anchors(form: Form, smallest: f64, _largest: f64) -> Vec<AnchorGrid> {
        let grid = |stride: usize, [height, width]: [usize; 2]| {
            let covered = stride as f64 * ((height * width) as f64).sqrt();
            let (size, ratios) = match form {
                Form::FullSize => (covered, vec![height as f64 / width as f64]),
                _ => (covered * (smallest / 28.0).clamp(0.5, 1.5), vec![0.6, 1.0, 1.6]),
            };
            AnchorGrid { stride, sizes: vec![size.round()], ratios, degrees: vec![] }
        };
        STRIDES.into_iter().flat_map(|stride| KERNELS.map(|kernel| grid(stride, kernel))).collect()
    }

    fn new(
        scope: &Parameters,
        description: &Description,
        [fine, coarse]: [usize; 2],
    ) -> Result<Self> {
        let (joined, width, dropout) = match description.form {
            Form::Small => (24, 96, 0.0),
            Form::Pretrained => (64, 256, 0.0),
            Form::FullSize => (512, 2048, 0.5),
        };
        let heads = description.anchors.iter().zip(KERNELS.into_iter().cycle()).enumerate();
        let heads = heads.map(|(index, (grid, kernel))| {
            let channels =
                [if grid.stride == 8 { fine } else { coarse }, grid.outputs(Self::FORMAT)];
            anchor_head(&scope.scope("proposals").scope(index), channels, kernel)
        });
        let widths = [joined * BINS[0] * BINS[1], width];
        Ok(Self {
            buffer: conv_relu(&scope.scope("buffer"), [fine; 2], 3, 1)?,
            deeper: conv_relu(&scope.scope("deeper"), [coarse; 2], 3, 1)?,
            heads: heads.collect::<Result<_>>()?,
            joint: conv_relu(&scope.scope("joint"), [2 * fine, joined], 3, 1)?,
            head: BoxHead::new(&scope.scope("head"), &widths, dropout, description.labels(), 4)?,
        })
    }

    fn propose(&self, [fine, coarse]: &[Tensor; 2], pass: Pass) -> Result<Vec<Tensor>> {
        let halve = |map: &Tensor| ops::max_pool2d(map, Pool2d::new(2).ceil_mode(true));
        let deep = self.deeper.forward(&halve(coarse)?, pass)?;
        let maps = [&self.buffer.forward(fine, pass)?, coarse, &deep, &halve(&deep)?];
        let inputs = maps.into_iter().flat_map(|map| [map; KERNELS.len()]);
        self.heads.iter().zip(inputs).map(|(head, map)| Ok(head.forward(map, pass)?)).collect()
    }

    fn classify(&self, [fine, _]: &[Tensor; 2], rois: &Tensor, pass: Pass) -> Result<[Tensor; 2]> {
        let options = RoiPool::new(BINS).spatial_scale(1.0 / 8.0);
        let object = ops::roi_pool(fine, rois, options)?;
        let context = ops::roi_pool(fine, rois, options.pad_ratio(0.25))?;
        self.head.forward(&self.joint.forward(&ops::concat([object, context], 1)?, pass)?, pass)
    }
}

//! Trains Faster R-CNN. A small network proposes boxes from anchors; then each box is pooled from
//! the features, classified and corrected.
//!
//!     cargo run --release --example faster_rcnn -- --data VOC2007 --out run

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
use inbounds::ops::{self, RoiAlign, RoiPool};

use detection::description::{AnchorGrid, Description, Pooling, sizes_between};
use detection::heads::{BoxHead, anchor_head};
use detection::scenes::Scenery;
use detection::{Detector, FullSize, Recipe, command};
use training::arguments::Arguments;
use training::run::Defaults;
use training::trunk::{Architecture, Form, conv_relu};

/// Trains Faster R-CNN on generated scenes or on a Pascal VOC folder, and finds objects with it.
#[derive(Parser)]
#[command(name = FasterRcnn::NAME)]
struct Command {
    #[command(flatten)]
    arguments: Arguments,

    /// How a box is pooled from the features [default: align, but pool with --full-size]
    #[arg(long, value_enum)]
    roi: Option<Pooling>,
}

fn main() -> ExitCode {
    let Command { arguments, roi } = Command::parse();
    training::exit_code(command::run::<FasterRcnn>(&arguments, roi, &mut std::io::stdout()))
}

struct FasterRcnn {
    hidden: Conv,
    anchors: Conv,
    pooling: Pooling,
    /// Which map regions are pooled from, and into how many bins a side.
    level: usize,
    bins: usize,
    head: BoxHead,
}

impl Detector for FasterRcnn {
    const NAME: &str = "faster_rcnn";
    const FORMAT: BoxFormat = BoxFormat::Upright;
    const SCENES: (Scenery, Defaults) = (
        Scenery { side: 128, sizes: 24.0..56.0, elongations: 1.0..2.0, rotated: false },
        Defaults { steps: 400, epochs: 0, batch: 4, learning_rate: 2e-3 },
    );
    const FULL_SIZE: FullSize = FullSize {
        title: "Faster R-CNN over VGG16",
        trunk: Architecture::Vgg16,
        frozen: &[],
        images: [2, 3, 600, 1000],
        classes: 20,
    };

    fn recipe(form: Form) -> Recipe {
        let published = Recipe {
            pooling: Pooling::Pool,
            anchor_overlaps: [0.3, 0.7],
            anchors: 256,
            hard_negatives: 0.0,
            candidates: 12_000,
            proposal_overlap: 0.7,
            proposals: 2000,
            regions: 64,
            detection_overlap: 0.3,
        };
        // Few anchors overlap a small object by 0.7, and a short run needs more than those.
        let short = Recipe { pooling: Pooling::Align, anchor_overlaps: [0.3, 0.5], ..published };
        match form {
            Form::Small => {
                Recipe { anchors: 64, candidates: 200, proposals: 48, regions: 32, ..short }
            }
            Form::Pretrained => Recipe {
                candidates: 2000,
                proposals: 300,
                regions: 128,
                detection_overlap: 0.45,
                ..short
            },
            Form::FullSize => published,
        }
    }

    fn anchors(form: Form, smallest: f64, largest: f64) -> Vec<AnchorGrid> {
        let sizes = match form {
            Form::FullSize => vec![128.0, 256.0, 512.0],
            _ => sizes_between(smallest, largest),
        };
        vec![AnchorGrid { stride: 16, sizes, ratios: vec![0.5, 1.0, 2.0], degrees: vec![] }]
    }

    fn new(scope: &Parameters, description: &Description, channels: [usize; 2]) -> Result<Self> {
        // The smaller forms pool from the finer map, which helps with small objects.
        let (level, bins, width, dropout) = match description.form {
            Form::Small => (0, 5, 96, 0.0),
            Form::Pretrained => (0, 7, 256, 0.0),
            Form::FullSize => (1, 7, 4096, 0.5),
        };
        let outputs = description.anchors.iter().map(|grid| grid.outputs(Self::FORMAT)).sum();
        let widths = [channels[level] * bins * bins, width, width];
        Ok(Self {
            hidden: conv_relu(&scope.scope("rpn.hidden"), [channels[1]; 2], 3, 1)?,
            anchors: anchor_head(&scope.scope("rpn.anchors"), [channels[1], outputs], [1, 1])?,
            head: BoxHead::new(&scope.scope("head"), &widths, dropout, description.labels(), 4)?,
            pooling: description.pooling,
            level,
            bins,
        })
    }

    fn propose(&self, [_, coarse]: &[Tensor; 2], pass: Pass) -> Result<Vec<Tensor>> {
        Ok(vec![self.anchors.forward(&self.hidden.forward(coarse, pass)?, pass)?])
    }

    fn classify(&self, maps: &[Tensor; 2], rois: &Tensor, pass: Pass) -> Result<[Tensor; 2]> {
        let (map, scale) = (&maps[self.level], [1.0 / 8.0, 1.0 / 16.0][self.level]);
        let regions = match self.pooling {
            Pooling::Pool => {
                ops::roi_pool(map, rois, RoiPool::new(self.bins).spatial_scale(scale))?
            }
            Pooling::Align => {
                let options = RoiAlign::new(self.bins).spatial_scale(scale);
                ops::roi_align(map, rois, options.sampling_ratio(2).aligned(true))?
            }
        };
        self.head.forward(&regions, pass)
    }
}

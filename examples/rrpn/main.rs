//! Trains RRPN, which finds rotated boxes. Its anchors come at several angles, and each proposal
//! is pooled along its own sides. Large aerial photos are cut into tiles.
//!
//!     cargo run --release --example rrpn -- --data DOTA --out run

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
use inbounds::ops::{self, RoiAlignRotated};

use detection::boxes::ANGLES;
use detection::description::{AnchorGrid, Description, Pooling, sizes_between};
use detection::heads::{BoxHead, anchor_head};
use detection::scenes::Scenery;
use detection::{Detector, FullSize, Recipe, command};
use training::arguments::Arguments;
use training::run::Defaults;
use training::trunk::resnet::{Kind, Stage};
use training::trunk::{Architecture, Form, conv_relu};

/// Trains RRPN on generated scenes or on a DOTA or Pascal VOC folder, and finds rotated boxes with
/// it. A box is cx, cy, w, h and degrees, clockwise on screen.
#[derive(Parser)]
#[command(name = Rrpn::NAME)]
struct Command {
    #[command(flatten)]
    arguments: Arguments,
}

fn main() -> ExitCode {
    let Command { arguments } = Command::parse();
    training::exit_code(command::run::<Rrpn>(&arguments, None, &mut std::io::stdout()))
}

struct Rrpn {
    /// Which map both stages work on.
    level: usize,
    hidden: Conv,
    anchors: Conv,
    bins: [usize; 2],
    /// ResNet-101's last stage, which the full size runs on each region.
    last_stage: Option<Stage>,
    head: BoxHead,
}

impl Detector for Rrpn {
    const NAME: &str = "rrpn";
    const FORMAT: BoxFormat = BoxFormat::Rotated(ANGLES);
    const SCENES: (Scenery, Defaults) = (
        Scenery { side: 128, sizes: 24.0..38.0, elongations: 1.6..2.8, rotated: true },
        Defaults { steps: 500, epochs: 0, batch: 4, learning_rate: 2e-3 },
    );
    const FULL_SIZE: FullSize = FullSize {
        title: "RRPN over ResNet-101",
        trunk: Architecture::ResNet101,
        frozen: &["conv1", "layer1"],
        images: [1, 3, 800, 800],
        classes: 15,
    };

    fn recipe(form: Form) -> Recipe {
        let published = Recipe {
            pooling: Pooling::Align,
            anchor_overlaps: [0.3, 0.7],
            anchors: 256,
            hard_negatives: 0.0,
            candidates: 12_000,
            proposal_overlap: 0.7,
            proposals: 2000,
            regions: 512,
            detection_overlap: 0.2,
        };
        // These have far fewer anchors, which overlap the objects less.
        let short = Recipe { anchor_overlaps: [0.3, 0.5], proposal_overlap: 0.6, ..published };
        match form {
            Form::Small => {
                Recipe { anchors: 128, candidates: 300, proposals: 48, regions: 32, ..short }
            }
            Form::Pretrained => Recipe { candidates: 3000, proposals: 500, regions: 128, ..short },
            Form::FullSize => published,
        }
    }

    fn anchors(form: Form, smallest: f64, largest: f64) -> Vec<AnchorGrid> {
        let (stride, sizes, ratios, turn) = match form {
            Form::Small => (8, vec![(smallest * largest).sqrt().round()], vec![0.5], 30.0),
            Form::Pretrained => (8, sizes_between(smallest, largest), vec![0.25, 0.6], 30.0),
            Form::FullSize => {
                let ratios = (2..=7).map(f64::from).flat_map(|ratio| [ratio, ratio.recip()]);
                (16, sizes_between(16.0, 512.0), ratios.chain([1.0]).collect(), 15.0)
            }
        };
        let degrees = (0..6).map(|index| turn * f64::from(index) - 90.0).collect();
        vec![AnchorGrid { stride, sizes, ratios, degrees }]
    }

    fn new(scope: &Parameters, description: &Description, channels: [usize; 2]) -> Result<Self> {
        let (level, hidden, bins, widths) = match description.form {
            Form::Small => (0, 32, [4, 6], vec![channels[0] * 4 * 6, 96, 96]),
            Form::Pretrained => (0, 64, [5, 9], vec![channels[0] * 5 * 9, 256, 256]),
            Form::FullSize => (1, 512, [7, 7], vec![2048]),
        };
        let last_stage = (description.form == Form::FullSize)
            .then(|| Stage::new(&scope.scope("layer4"), Kind::Bottleneck, [1024, 2048], 3, 1));
        let outputs = description.anchors.iter().map(|grid| grid.outputs(Self::FORMAT)).sum();
        Ok(Self {
            hidden: conv_relu(&scope.scope("rpn.hidden"), [channels[level], hidden], 3, 1)?,
            anchors: anchor_head(&scope.scope("rpn.anchors"), [hidden, outputs], [1, 1])?,
            last_stage: last_stage.transpose()?,
            head: BoxHead::new(&scope.scope("head"), &widths, 0.0, description.labels(), 5)?,
            level,
            bins,
        })
    }

    fn propose(&self, maps: &[Tensor; 2], pass: Pass) -> Result<Vec<Tensor>> {
        Ok(vec![self.anchors.forward(&self.hidden.forward(&maps[self.level], pass)?, pass)?])
    }

    fn classify(&self, maps: &[Tensor; 2], rois: &Tensor, pass: Pass) -> Result<[Tensor; 2]> {
        let scale = [1.0 / 8.0, 1.0 / 16.0][self.level];
        let options =
            RoiAlignRotated::new(self.bins, ANGLES).spatial_scale(scale).sampling_ratio(2);
        let mut regions = ops::roi_align_rotated(&maps[self.level], rois, options)?;
        if let Some(stage) = &self.last_stage {
            regions = ops::global_avg_pool2d(&stage.forward(&regions, pass)?)?;
        }
        self.head.forward(&regions, pass)
    }
}

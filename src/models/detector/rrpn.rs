//! RRPN, which finds rotated boxes. Its anchors come at several angles, and each proposal is pooled
//! along its own sides.

use super::heads::{AnchorGrid, AnchorOutputs, BoxHead, anchor_head, sizes_between, with_coarser};
use super::system::{Recipe, Stages, System};
use crate::detection::BoxFormat;
use crate::models::Pooling;
use crate::models::backbone::conv_relu;
use crate::models::config::{Description, Form};
use crate::models::pyramid::pool_by_level;
use crate::models::resnet::{Kind, Stage};
use crate::nn::{Conv, Parameters, Pass};
use crate::ops::{self, AngleDirection, AngleUnit, Angles, RoiAlignRotated};
use crate::{Result, Tensor};

pub const SYSTEM: System = System { format: BoxFormat::Rotated(ANGLES), recipe, anchors, build };

const ANGLES: Angles = Angles::new(AngleUnit::Degrees, AngleDirection::Clockwise);

fn recipe(description: &Description) -> Recipe {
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
        detections: 200,
    };
    // These have far fewer anchors, which overlap the objects less.
    let short = Recipe { anchor_overlaps: [0.3, 0.5], proposal_overlap: 0.6, ..published };
    match description.form {
        Form::Small => {
            Recipe { anchors: 128, candidates: 300, proposals: 48, regions: 32, ..short }
        }
        Form::Pretrained => Recipe { candidates: 3000, proposals: 500, regions: 128, ..short },
        Form::Pyramid => Recipe {
            candidates: 1000,
            proposals: 400,
            regions: 256,
            detection_overlap: 0.3,
            detections: 300,
            ..short
        },
        Form::FullSize => published,
    }
}

fn anchors(description: &Description, objects @ [smallest, largest]: [f64; 2]) -> Vec<AnchorGrid> {
    let grid = |stride, sizes, ratios, turn: f64| {
        let degrees = (0..6).map(|index| turn * f64::from(index) - 90.0).collect();
        AnchorGrid { stride, sizes, ratios, degrees }
    };
    match description.form {
        Form::Small => vec![grid(8, vec![(smallest * largest).sqrt().round()], vec![0.5], 30.0)],
        Form::Pretrained => vec![grid(8, sizes_between(objects), vec![0.25, 0.6], 30.0)],
        Form::Pyramid => {
            let cells = (smallest / 6.0).clamp(2.0, 4.0);
            let level =
                |stride| grid(stride, vec![(cells * stride as f64).round()], vec![0.25, 0.7], 30.0);
            [8, 16, 32, 64].map(level).into()
        }
        Form::FullSize => {
            let ratios = (2..=7).map(f64::from).flat_map(|ratio| [ratio, ratio.recip()]);
            vec![grid(16, sizes_between([16.0, 512.0]), ratios.chain([1.0]).collect(), 15.0)]
        }
    }
}

#[derive(Debug)]
struct Rrpn {
    /// The maps that both stages work on.
    levels: std::ops::Range<usize>,
    hidden: Conv,
    anchors: Conv,
    bins: [usize; 2],
    /// ResNet-101's last stage, which the full size runs on each region.
    last_stage: Option<Stage>,
    head: BoxHead,
}

fn build(
    scope: &Parameters,
    description: &Description,
    channels: &[usize],
) -> Result<Box<dyn Stages>> {
    let fine = channels[0];
    let (levels, hidden, bins, widths) = match description.form {
        Form::Small => (0..1, 32, [4, 6], vec![fine * 4 * 6, 96, 96]),
        Form::Pretrained => (0..1, 64, [5, 9], vec![fine * 5 * 9, 256, 256]),
        Form::Pyramid => (0..channels.len(), fine, [7, 7], vec![fine * 7 * 7, 4 * fine, 4 * fine]),
        Form::FullSize => (1..2, 512, [7, 7], vec![2048]),
    };
    let last_stage = (description.form == Form::FullSize)
        .then(|| Stage::new(&scope.scope("layer4"), Kind::Bottleneck, [1024, 2048], 3, 1));
    let outputs = description.anchors[0].outputs(SYSTEM.format);
    Ok(Box::new(Rrpn {
        hidden: conv_relu(&scope.scope("rpn.hidden"), [channels[levels.start], hidden], 3, 1)?,
        anchors: anchor_head(&scope.scope("rpn.anchors"), [hidden, outputs], [1, 1])?,
        last_stage: last_stage.transpose()?,
        head: BoxHead::new(
            scope,
            BoxHead::OWN_NAMES,
            &widths,
            0.0,
            [description.classes.len() + 1, 5],
        )?,
        levels,
        bins,
    }))
}

impl Stages for Rrpn {
    fn propose(&self, maps: &[Tensor], pass: Pass) -> Result<Vec<AnchorOutputs>> {
        let maps = match &maps[self.levels.clone()] {
            [only] => vec![only.clone()],
            pyramid => with_coarser(pyramid)?,
        };
        let outputs = |map| {
            AnchorOutputs::of(
                &self.anchors.forward(&self.hidden.forward(map, pass)?, pass)?,
                SYSTEM.format,
            )
        };
        maps.iter().map(outputs).collect()
    }

    fn classify(&self, maps: &[Tensor], rois: &Tensor, pass: Pass) -> Result<[Tensor; 2]> {
        let options = RoiAlignRotated::new(self.bins, ANGLES).sampling_ratio(2);
        let (maps, stride) = (&maps[self.levels.clone()], 8 << self.levels.start);
        let mut regions = pool_by_level(maps, stride, rois, |map, rois, scale| {
            ops::roi_align_rotated(map, rois, options.spatial_scale(scale))
        })?;
        if let Some(stage) = &self.last_stage {
            regions = ops::global_avg_pool2d(&stage.forward(&regions, pass)?)?;
        }
        self.head.forward(&regions, pass)
    }
}

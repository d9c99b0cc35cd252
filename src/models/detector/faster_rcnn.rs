//! Faster R-CNN. A small network proposes boxes from anchors; then each box is pooled from the
//! features, classified and corrected.

use super::heads::{AnchorGrid, AnchorOutputs, BoxHead, anchor_head, sizes_between, with_coarser};
use super::system::{Recipe, Stages, System};
use crate::detection::{BoxFormat, per_anchor};
use crate::models::Pooling;
use crate::models::backbone::conv_relu;
use crate::models::config::{Description, Form};
use crate::models::pyramid::{pool_by_level, size};
use crate::nn::{Conv, Parameters, Pass};
use crate::ops::{self, RoiAlign, RoiPool};
use crate::{Result, Tensor};

pub const SYSTEM: System = System { format: BoxFormat::Upright, recipe, anchors, build };

const TORCHVISIONS_NAMES: [&str; 4] = [
    "roi_heads.box_head.fc6",
    "roi_heads.box_head.fc7",
    "roi_heads.box_predictor.cls_score",
    "roi_heads.box_predictor.bbox_pred",
];

fn recipe(description: &Description) -> Recipe {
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
        detections: 200,
    };
    let torchvisions = Recipe {
        pooling: Pooling::Align,
        candidates: 1000,
        proposals: 1000,
        regions: 512,
        detection_overlap: 0.5,
        detections: 100,
        ..published
    };
    // Few anchors overlap a small object by 0.7, and a short run needs more than those.
    let short = Recipe { pooling: Pooling::Align, anchor_overlaps: [0.3, 0.5], ..published };
    match description.form {
        Form::Small => Recipe { anchors: 64, candidates: 200, proposals: 48, regions: 32, ..short },
        Form::Pretrained => Recipe {
            candidates: 2000,
            proposals: 300,
            regions: 128,
            detection_overlap: 0.45,
            ..short
        },
        Form::Pyramid if description.is_torchvisions() => torchvisions,
        Form::Pyramid => Recipe {
            anchor_overlaps: short.anchor_overlaps,
            candidates: 500,
            proposals: 300,
            regions: 256,
            detections: 300,
            ..torchvisions
        },
        Form::FullSize => published,
    }
}

fn anchors(description: &Description, objects: [f64; 2]) -> Vec<AnchorGrid> {
    let grid =
        |stride, sizes| AnchorGrid { stride, sizes, ratios: vec![0.5, 1.0, 2.0], degrees: vec![] };
    // The lighter trunks see smaller photos.
    let cells = if description.is_torchvisions() { 8 } else { 6 };
    match description.form {
        Form::Pyramid => {
            [4, 8, 16, 32, 64].map(|stride| grid(stride, vec![(cells * stride) as f64])).into()
        }
        Form::FullSize => vec![grid(16, vec![128.0, 256.0, 512.0])],
        Form::Small | Form::Pretrained => vec![grid(16, sizes_between(objects))],
    }
}

#[derive(Debug)]
struct FasterRcnn {
    hidden: Conv,
    /// Scores the anchors, and gives their deltas unless the next does.
    anchors: Conv,
    /// In a pyramid.
    deltas: Option<Conv>,
    pooling: Pooling,
    /// The maps that regions are pooled from, the first one's stride, and the bins a side.
    levels: std::ops::Range<usize>,
    stride: usize,
    bins: usize,
    head: BoxHead,
}

fn build(
    scope: &Parameters,
    description: &Description,
    channels: &[usize],
) -> Result<Box<dyn Stages>> {
    // The smaller forms pool from the finer map, which helps with small objects.
    let (levels, stride, bins, width, dropout) = match description.form {
        Form::Small => (0..1, 8, 5, 96, 0.0),
        Form::Pretrained => (0..1, 8, 7, 256, 0.0),
        Form::Pyramid => (0..channels.len(), 4, 7, 4 * channels[0], 0.0),
        Form::FullSize => (1..2, 16, 7, 4096, 0.5),
    };
    let (inputs, per_cell) = (channels[1], description.anchors[0].per_cell());
    let head = |name, values| anchor_head(&scope.scope(name), [inputs, values * per_cell], [1, 1]);
    let (hidden, anchors, deltas, names) = match description.form {
        Form::Pyramid => {
            let (scores, deltas) =
                (head("rpn.head.cls_logits", 1)?, head("rpn.head.bbox_pred", 4)?);
            ("rpn.head.conv.0.0", scores, Some(deltas), TORCHVISIONS_NAMES)
        }
        _ => ("rpn.hidden", head("rpn.anchors", 5)?, None, BoxHead::OWN_NAMES),
    };
    let widths = [channels[levels.start] * bins * bins, width, width];
    Ok(Box::new(FasterRcnn {
        hidden: conv_relu(&scope.scope(hidden), [inputs; 2], 3, 1)?,
        head: BoxHead::new(scope, names, &widths, dropout, [description.classes.len() + 1, 4])?,
        pooling: description.pooling,
        anchors,
        deltas,
        levels,
        stride,
        bins,
    }))
}

impl Stages for FasterRcnn {
    fn propose(&self, maps: &[Tensor], pass: Pass) -> Result<Vec<AnchorOutputs>> {
        let Some(deltas) = &self.deltas else {
            let map = self.anchors.forward(&self.hidden.forward(&maps[1], pass)?, pass)?;
            return Ok(vec![AnchorOutputs::of(&map, SYSTEM.format)?]);
        };
        let outputs = |map: &Tensor| {
            let hidden = self.hidden.forward(map, pass)?;
            let scores = per_anchor(&self.anchors.forward(&hidden, pass)?, 1)?;
            let deltas = per_anchor(&deltas.forward(&hidden, pass)?, 4)?;
            Ok(AnchorOutputs { cells: size(map), rows: ops::concat([scores, deltas], 2)? })
        };
        with_coarser(maps)?.iter().map(outputs).collect()
    }

    fn classify(&self, maps: &[Tensor], rois: &Tensor, pass: Pass) -> Result<[Tensor; 2]> {
        // torchvision's pyramid does not shift its samples by half a cell.
        let align = RoiAlign::new(self.bins).sampling_ratio(2).aligned(self.deltas.is_none());
        let pool = |map: &Tensor, rois: &Tensor, scale: f64| match self.pooling {
            Pooling::Pool => ops::roi_pool(map, rois, RoiPool::new(self.bins).spatial_scale(scale)),
            Pooling::Align => ops::roi_align(map, rois, align.spatial_scale(scale)),
        };
        self.head
            .forward(&pool_by_level(&maps[self.levels.clone()], self.stride, rois, pool)?, pass)
    }
}

//! MS-CNN. Heads at four strides propose boxes, each of the size that suits it; then each box is
//! pooled twice, alone and with its surroundings, to be classified and corrected.

use super::heads::{AnchorGrid, AnchorOutputs, BoxHead, anchor_head};
use super::system::{Recipe, Stages, System};
use crate::detection::BoxFormat;
use crate::models::Pooling;
use crate::models::backbone::conv_relu;
use crate::models::config::{Description, Form};
use crate::models::pyramid::pool_by_level;
use crate::nn::{Conv, Parameters, Pass};
use crate::ops::{self, Pool2d, RoiPool};
use crate::{Result, Tensor};

pub const SYSTEM: System = System { format: BoxFormat::Upright, recipe, anchors, build };

const STRIDES: [usize; 4] = [8, 16, 32, 64];
/// Each stride has a head with each of these kernels.
const KERNELS: [[usize; 2]; 2] = [[5, 3], [7, 5]];
const BINS: [usize; 2] = [7, 5];

fn recipe(description: &Description) -> Recipe {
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
        detections: 200,
    };
    // Hard negatives alone stall a network that knows nothing yet.
    let short = Recipe { hard_negatives: 0.5, ..published };
    match description.form {
        Form::Small => Recipe { anchors: 96, candidates: 300, proposals: 48, regions: 24, ..short },
        Form::Pretrained => Recipe { proposals: 300, regions: 96, ..short },
        Form::Pyramid => {
            Recipe { candidates: 300, proposals: 300, regions: 96, detections: 300, ..short }
        }
        Form::FullSize => published,
    }
}

/// A head's anchor is in proportion to what its kernel covers.
fn anchors(description: &Description, [smallest, _]: [f64; 2]) -> Vec<AnchorGrid> {
    let grid = |stride: usize, [height, width]: [usize; 2]| {
        let covered = stride as f64 * ((height * width) as f64).sqrt();
        let (size, ratios) = match description.form {
            Form::FullSize => (covered, vec![height as f64 / width as f64]),
            _ => (covered * (smallest / 28.0).clamp(0.5, 1.5), vec![0.6, 1.0, 1.6]),
        };
        AnchorGrid { stride, sizes: vec![size.round()], ratios, degrees: vec![] }
    };
    STRIDES.into_iter().flat_map(|stride| KERNELS.map(|kernel| grid(stride, kernel))).collect()
}

#[derive(Debug)]
struct Mscnn {
    /// Keeps the gradients of the finest heads from swamping the trunk.
    buffer: Conv,
    /// Makes the map at stride 32, where no pyramid has it.
    deeper: Option<Conv>,
    heads: Vec<Conv>,
    /// Joins a box's features with those of its context.
    joint: Conv,
    head: BoxHead,
}

fn build(
    scope: &Parameters,
    description: &Description,
    channels: &[usize],
) -> Result<Box<dyn Stages>> {
    let (fine, coarse) = (channels[0], channels[1]);
    let (joined, width, dropout) = match description.form {
        Form::Small => (24, 96, 0.0),
        Form::Pretrained | Form::Pyramid => (fine, 4 * fine, 0.0),
        Form::FullSize => (512, 2048, 0.5),
    };
    let heads = description.anchors.iter().zip(KERNELS.into_iter().cycle()).enumerate();
    let heads = heads.map(|(index, (grid, kernel))| {
        let channels =
            [if index < KERNELS.len() { fine } else { coarse }, grid.outputs(SYSTEM.format)];
        anchor_head(&scope.scope("proposals").scope(index), channels, kernel)
    });
    let deeper = || conv_relu(&scope.scope("deeper"), [coarse; 2], 3, 1);
    let (widths, outputs) =
        ([joined * BINS[0] * BINS[1], width], [description.classes.len() + 1, 4]);
    Ok(Box::new(Mscnn {
        buffer: conv_relu(&scope.scope("buffer"), [fine; 2], 3, 1)?,
        deeper: (description.form != Form::Pyramid).then(deeper).transpose()?,
        heads: heads.collect::<Result<_>>()?,
        joint: conv_relu(&scope.scope("joint"), [2 * fine, joined], 3, 1)?,
        head: BoxHead::new(scope, BoxHead::OWN_NAMES, &widths, dropout, outputs)?,
    }))
}

impl Stages for Mscnn {
    fn propose(&self, maps: &[Tensor], pass: Pass) -> Result<Vec<AnchorOutputs>> {
        let halve = |map: &Tensor| ops::max_pool2d(map, Pool2d::new(2).ceil_mode(true));
        let deep = match &self.deeper {
            Some(deeper) => deeper.forward(&halve(&maps[1])?, pass)?,
            None => maps[2].clone(),
        };
        let maps = [&self.buffer.forward(&maps[0], pass)?, &maps[1], &deep, &halve(&deep)?];
        let inputs = maps.into_iter().flat_map(|map| [map; KERNELS.len()]);
        let outputs =
            |(head, map): (&Conv, _)| AnchorOutputs::of(&head.forward(map, pass)?, SYSTEM.format);
        self.heads.iter().zip(inputs).map(outputs).collect()
    }

    fn classify(&self, maps: &[Tensor], rois: &Tensor, pass: Pass) -> Result<[Tensor; 2]> {
        let maps = if self.deeper.is_some() { &maps[..1] } else { maps };
        let both = pool_by_level(maps, STRIDES[0], rois, |map, rois, scale| {
            let options = RoiPool::new(BINS).spatial_scale(scale);
            let context = ops::roi_pool(map, rois, options.pad_ratio(0.25))?;
            ops::concat([ops::roi_pool(map, rois, options)?, context], 1)
        })?;
        self.head.forward(&self.joint.forward(&both, pass)?, pass)
    }
}

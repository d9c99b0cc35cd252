//! What sets one detector apart from the others.

use std::fmt::Debug;

use super::heads::{AnchorGrid, AnchorOutputs};
use super::{faster_rcnn, mscnn, rrpn};
use crate::detection::BoxFormat;
use crate::models::config::Description;
use crate::models::{Architecture, Pooling};
use crate::nn::{Parameters, Pass};
use crate::{Result, Tensor};

type Build = fn(&Parameters, &Description, &[usize]) -> Result<Box<dyn Stages>>;

pub struct System {
    pub format: BoxFormat,
    pub recipe: fn(&Description) -> Recipe,
    /// The anchors of each head, for objects from the first size to the second.
    pub anchors: fn(&Description, [f64; 2]) -> Vec<AnchorGrid>,
    /// Adds the layers over maps of these channels.
    pub build: Build,
}

impl System {
    pub fn of(architecture: Architecture) -> Option<&'static Self> {
        match architecture {
            Architecture::FasterRcnn => Some(&faster_rcnn::SYSTEM),
            Architecture::Mscnn => Some(&mscnn::SYSTEM),
            Architecture::Rrpn => Some(&rrpn::SYSTEM),
            Architecture::Fcn | Architecture::CrfRnn => None,
        }
    }
}

/// The layers above the neck. Its `maps` start at stride 8, or at 4 in Faster R-CNN's pyramid. A
/// box has D numbers: 4 if upright, 5 if rotated.
pub trait Stages: Debug + Send + Sync {
    /// The first stage, for each grid of anchors.
    fn propose(&self, maps: &[Tensor], pass: Pass) -> Result<Vec<AnchorOutputs>>;

    /// The second stage: for regions `[K, 1 + D]`, logits `[K, C]` and deltas `[K, C × D]`.
    fn classify(&self, maps: &[Tensor], rois: &Tensor, pass: Pass) -> Result<[Tensor; 2]>;
}

/// How boxes are chosen at each stage. Counts are for one image.
#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    pub pooling: Pooling,
    /// An anchor is background below the first IoU, and an object from the second.
    pub anchor_overlaps: [f64; 2],
    /// How many anchors are trained on.
    pub anchors: usize,
    /// The share of steps in which the background among those is not random, but what looks most
    /// like objects.
    pub hard_negatives: f64,
    /// How many of the best anchors go through NMS, its threshold, and how many are kept. In a
    /// pyramid each level has its own candidates, and training takes twice as many of both.
    pub candidates: usize,
    pub proposal_overlap: f64,
    pub proposals: usize,
    /// How many proposals are trained on.
    pub regions: usize,
    /// The threshold of the last NMS, within each class, and how many it leaves.
    pub detection_overlap: f64,
    pub detections: usize,
}

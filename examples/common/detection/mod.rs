//! What the detectors share. Each of them is a [`Detector`], which [`command::run`] trains, scores
//! and uses.

#![allow(dead_code, reason = "each example uses a part")]

pub mod boxes;
pub mod command;
pub mod data;
pub mod description;
pub mod framing;
pub mod heads;
pub mod lesson;
pub mod network;
pub mod outline;
pub mod report;
pub mod scenes;
pub mod score;
#[cfg(test)]
pub mod testing;

use anyhow::Result;
use inbounds::Tensor;
use inbounds::detection::BoxFormat;
use inbounds::nn::{Parameters, Pass};

use crate::training::run::Defaults;
use crate::training::trunk::{Architecture, Form};
use description::{AnchorGrid, Description, Pooling};
use scenes::Scenery;

/// The layers of a two-stage detector above its trunk, and how they are trained.
///
/// `maps` are the features at strides 8 and 16. A box has D numbers: 4 if upright, 5 if rotated.
pub trait Detector: Sized + Sync {
    const NAME: &str;
    const FORMAT: BoxFormat;
    /// What the small form learns from, and for how long.
    const SCENES: (Scenery, Defaults);
    const FULL_SIZE: FullSize;

    fn recipe(form: Form) -> Recipe;

    /// The anchors of each head, for objects whose sizes run from `smallest` to `largest`.
    fn anchors(form: Form, smallest: f64, largest: f64) -> Vec<AnchorGrid>;

    /// `channels` are those of the maps.
    fn new(scope: &Parameters, description: &Description, channels: [usize; 2]) -> Result<Self>;

    /// The first stage: for each grid of A anchors, a map `[N, A × (1 + D), H, W]` of each anchor's
    /// objectness and deltas.
    fn propose(&self, maps: &[Tensor; 2], pass: Pass) -> Result<Vec<Tensor>>;

    /// The second stage: for regions `[K, 1 + D]`, logits `[K, C]` and deltas `[K, C × D]`.
    fn classify(&self, maps: &[Tensor; 2], rois: &Tensor, pass: Pass) -> Result<[Tensor; 2]>;
}

/// How boxes are chosen at each stage. Counts are for one image.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub pooling: Pooling,
    /// An anchor is background below the first IoU, and an object from the second.
    pub anchor_overlaps: [f64; 2],
    /// How many anchors are trained on.
    pub anchors: usize,
    /// The share of steps in which the background among those is not random, but what looks most
    /// like objects.
    pub hard_negatives: f64,
    /// How many of the best anchors go through NMS, its threshold, and how many are kept.
    pub candidates: usize,
    pub proposal_overlap: f64,
    pub proposals: usize,
    /// How many proposals are trained on.
    pub regions: usize,
    /// The threshold of the last NMS, within each class.
    pub detection_overlap: f64,
}

/// The published system.
pub struct FullSize {
    pub title: &'static str,
    pub trunk: Architecture,
    /// The trunk's layers that are not trained.
    pub frozen: &'static [&'static str],
    pub images: [usize; 4],
    /// Without the background.
    pub classes: usize,
}

//! A whole detector: the trunk and both stages, with their losses and their detections.

use anyhow::{Context, Result};
use image::RgbImage;
use inbounds::detection::{self, BoxCoder, Matcher, Sampler, Selection, Truth};
use inbounds::nn::{Parameters, Pass};
use inbounds::ops::{self, BinaryCrossEntropy, CrossEntropy, SmoothL1};
use inbounds::{Gpu, Tensor};

use super::description::Description;
use super::framing::View;
use super::heads::Neck;
use super::outline::Outline;
use super::{Detector, Recipe, boxes};
use crate::training::order::derive_seed;
use crate::training::trunk::{Architecture, Form, Trunk};

/// Detections at or below this score are neither counted nor printed.
pub const LOWEST_SCORE: f64 = 0.01;
const DETECTIONS_PER_VIEW: usize = 200;
/// Inputs are padded to whole cells of the coarse map.
pub const CELL: usize = 16;

/// A detection, in the pixels of its photo.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub class: String,
    pub outline: Outline,
    pub score: f32,
}

pub struct Network<D> {
    pub gpu: Gpu,
    pub description: Description,
    pub trunk: Trunk,
    neck: Option<Neck>,
    detector: D,
    recipe: Recipe,
}

/// What the first stage says of all N anchors of B images.
struct Guesses {
    /// `[N, D]`
    anchors: Tensor,
    /// `[B, N, 1]`
    objectness: Tensor,
    /// `[B, N, D]`
    deltas: Tensor,
}

impl<D: Detector> Network<D> {
    pub fn new(parameters: &Parameters, description: &Description) -> Result<Self> {
        let (architecture, narrowed) = match description.form {
            Form::Small => (Architecture::Small, Some(32)),
            Form::Pretrained => (Architecture::ResNet18, Some(64)),
            Form::FullSize => (D::FULL_SIZE.trunk, None),
        };
        let trunk = Trunk::new(&parameters.scope("trunk"), architecture)?;
        let neck =
            narrowed.map(|width| Neck::new(&parameters.scope("neck"), trunk.channels(), width));
        let channels = narrowed.map_or(trunk.channels(), |width| [width; 2]);
        Ok(Self {
            gpu: parameters.gpu().clone(),
            description: description.clone(),
            neck: neck.transpose()?,
            detector: D::new(parameters, description, channels)?,
            recipe: D::recipe(description.form),
            trunk,
        })
    }

    /// The sum of both stages' losses, from the trunk's maps of images of these heights and widths.
    pub fn loss(
        &self,
        maps: [Tensor; 2],
        sizes: &[[usize; 2]],
        truth: &Truth,
        pass: Pass,
    ) -> Result<Tensor> {
        let Recipe { anchor_overlaps: [low, high], anchors, regions, .. } = self.recipe;
        let seed = |purpose| derive_seed(pass.seed().unwrap_or(0), purpose);
        let box_loss = |deltas: &Tensor, targets: &detection::Targets| {
            let options = SmoothL1::new().beta(1.0 / 9.0).weights(&targets.weights);
            ops::smooth_l1(deltas, &targets.deltas, options)
        };

        let maps = self.narrow(maps, pass)?;
        let guesses = self.guess(&maps, pass)?;
        let mut sampler = Sampler::new(anchors, 0.5, seed(0));
        if fastrand::Rng::with_seed(seed(2)).f64() < self.recipe.hard_negatives {
            sampler = sampler.hard_negatives(&guesses.objectness);
        }
        let matcher = Matcher::new(low, high).best_per_truth(true);
        let targets = detection::anchor_targets(
            &guesses.anchors,
            truth,
            matcher,
            sampler,
            Self::anchor_coder(),
        )?;
        let logits = targets.sampled(&guesses.objectness)?;
        let objectness =
            ops::binary_cross_entropy(&logits, &targets.weights, BinaryCrossEntropy::new())?;
        let first =
            ops::add(&objectness, &box_loss(&targets.sampled(&guesses.deltas)?, &targets)?)?;

        let proposals = self.proposals(&guesses, sizes)?;
        let (matcher, sampler) = (Matcher::new(0.5, 0.5), Sampler::new(regions, 0.25, seed(1)));
        let targets =
            detection::roi_targets(&proposals, truth, matcher, sampler, Self::region_coder())?;
        let [logits, deltas] = self.detector.classify(&maps, &targets.rois, pass)?;
        let classes = ops::cross_entropy(&logits, &targets.labels, CrossEntropy::new())?;
        let second = ops::add(&classes, &box_loss(&targets.of_class(&deltas)?, &targets)?)?;
        Ok(ops::add(&first, &second)?)
    }

    /// The objects in a photo of any size, by falling score.
    pub fn detect(&self, photo: &RgbImage) -> Result<Vec<Found>> {
        let size = [photo.width(), photo.height()];
        let views = self.description.framing.views(size);
        let (mut found, mut ranked) = (Vec::new(), Vec::new());
        for &view in &views {
            for detection in self.detect_in(view, photo)? {
                let (outline, score) =
                    (view.restore(boxes::outline(&detection.coordinates)), detection.score);
                let class = self.description.classes[detection.label - 1].clone();
                // Where tiles disagree, one that saw all of an object should win.
                let rank = if view.cuts(outline, size) { score / 2.0 } else { score };
                ranked.push((outline, rank, detection.label as i32));
                found.push(Found { class, outline, score });
            }
        }
        if views.len() > 1 {
            let kept =
                boxes::suppress(&self.gpu, D::FORMAT, &ranked, self.recipe.detection_overlap)?;
            found = kept.into_iter().map(|index| found[index].clone()).collect();
        }
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(found)
    }

    /// A view's pixels as the trunk takes them.
    pub fn input(&self, pixels: &RgbImage) -> Result<Tensor> {
        self.description.normalisation.tensor(&self.gpu, pixels, CELL)
    }

    fn detect_in(&self, view: View, photo: &RgbImage) -> Result<Vec<detection::Detection>> {
        let (pass, sizes) = (Pass::inference(), [view.shape()]);
        let maps =
            self.narrow(self.trunk.forward(&self.input(&view.pixels(photo))?, pass)?, pass)?;
        let rois = self.proposals(&self.guess(&maps, pass)?, &sizes)?;
        let [logits, deltas] = self.detector.classify(&maps, &rois, pass)?;
        let selection = Selection::new(self.recipe.detection_overlap, DETECTIONS_PER_VIEW)
            .min_score(LOWEST_SCORE)
            .min_size(1.0);
        let scores = ops::softmax(&logits, 1)?;
        let found = detection::detections(
            &rois,
            &scores,
            &deltas,
            &sizes,
            Self::region_coder(),
            selection,
        )?;
        found.to_vec()?.pop().context("one image gives one list")
    }

    fn narrow(&self, maps: [Tensor; 2], pass: Pass) -> Result<[Tensor; 2]> {
        match &self.neck {
            Some(neck) => neck.forward(&maps, pass),
            None => Ok(maps),
        }
    }

    fn guess(&self, maps: &[Tensor; 2], pass: Pass) -> Result<Guesses> {
        let (mut anchors, mut rows) = (Vec::new(), Vec::new());
        for (grid, map) in self.description.anchors.iter().zip(self.detector.propose(maps, pass)?) {
            let cells = [map.shape()[2], map.shape()[3]];
            anchors.push(detection::anchors(&self.gpu, cells, &grid.anchors(D::FORMAT))?);
            rows.push(detection::per_anchor(&map, 1 + D::FORMAT.columns())?);
        }
        let rows = ops::concat(rows, 1)?;
        Ok(Guesses {
            anchors: ops::concat(anchors, 0)?,
            objectness: ops::slice(&rows, 2, ..1)?,
            deltas: ops::slice(&rows, 2, 1..)?,
        })
    }

    /// The best boxes of the first stage, as regions `[K, 1 + D]`.
    fn proposals(&self, guesses: &Guesses, sizes: &[[usize; 2]]) -> Result<Tensor> {
        let Recipe { candidates, proposal_overlap, proposals, .. } = self.recipe;
        let selection =
            Selection::new(proposal_overlap, proposals).candidates(candidates).min_size(1.0);
        let Guesses { anchors, objectness, deltas } = guesses;
        Ok(detection::proposals(
            anchors,
            objectness,
            deltas,
            sizes,
            Self::anchor_coder(),
            selection,
        )?
        .rois)
    }

    fn anchor_coder() -> BoxCoder {
        BoxCoder::new(D::FORMAT).swap_sides(true).own_axes(true)
    }

    /// Proposals need smaller corrections than anchors, so these are scaled up.
    fn region_coder() -> BoxCoder {
        Self::anchor_coder().weights([10.0, 10.0, 5.0, 5.0]).angle_weight(5.0)
    }
}

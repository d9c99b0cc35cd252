//! What the segmentation examples share. Each of them is a [`Segmenter`], which [`command::run`]
//! trains, scores and uses.

#![allow(dead_code, reason = "each example uses a part")]

pub mod command;
pub mod data;
pub mod layout;
pub mod lesson;
pub mod mask;
pub mod model;
pub mod report;
pub mod scenes;
pub mod score;
#[cfg(test)]
pub mod testing;

use std::io::Write;

use anyhow::Result;
use inbounds::Tensor;
use inbounds::nn::{AdamW, Optimizer, Parameters, Pass};
use inbounds::ops::{self, CrossEntropy, Reduction};

use crate::training::trunk::Form;

/// A network that gives each pixel a class.
pub trait Segmenter: Sized + Sync {
    const NAME: &str;

    fn new(scope: &Parameters, form: Form, classes: usize) -> Result<Self>;

    /// Called before a run that does not resume.
    fn initialise(_scope: &Parameters) -> Result<()> {
        Ok(())
    }

    fn optimizer(parameters: &Parameters, rate: f64) -> Result<Optimizer> {
        Ok(Optimizer::adamw(parameters, adamw(rate))?)
    }

    /// `[N, classes, H, W]`.
    fn logits(&self, input: &Input, pass: Pass) -> Result<Tensor>;

    /// `truth` is `[N, H, W]`, and `progress` the share of the run that is done.
    fn loss(&self, input: &Input, truth: &Tensor, _progress: f64, pass: Pass) -> Result<Tensor> {
        pixel_loss(&self.logits(input, pass)?, truth)
    }

    /// The logits of simpler models, whose scores are printed under these names.
    fn baselines(&self, _input: &Input) -> Result<Vec<(&'static str, Tensor)>> {
        Ok(Vec::new())
    }

    /// Runs one training step of the published system.
    fn step_at_full_size(stdout: &mut dyn Write) -> Result<()>;
}

/// Photos of one size.
pub struct Input {
    /// `[N, 3, H, W]`, from 0 to 255.
    pub colours: Tensor,
    /// The frozen trunk's maps at strides 4, 8 and 16. A form with none gets the normalised photos.
    pub features: Vec<Tensor>,
}

impl Input {
    /// Height and width.
    pub fn size(&self) -> [usize; 2] {
        [2, 3].map(|axis| self.colours.shape()[axis])
    }
}

/// It does not clip, so that one part of a model has no say in the steps of another.
pub fn adamw(rate: f64) -> AdamW {
    AdamW::new(rate).betas(0.9, 0.99)
}

/// The cross entropy of each pixel, averaged. An ignored pixel counts as 0, so that a photo weighs
/// the same in any batch and on any device.
pub fn pixel_loss(logits: &Tensor, truth: &Tensor) -> Result<Tensor> {
    let options = CrossEntropy::new().ignore(mask::IGNORED.into()).reduction(Reduction::Sum);
    Ok(ops::div(&ops::cross_entropy(logits, truth, options)?, truth.len() as f64)?)
}

//! The training loop.

use std::f64::consts::PI;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use inbounds::Tensor;
use inbounds::nn::{AdamW, Optimizer, Parameters, Pass};

use super::devices::Replicas;
use super::order::{self, Draw};
use super::progress::Progress;

/// A loss this many times the first one means that the weights have blown up.
const BLOWN_UP: f32 = 25.0;
/// One odd batch may spoil a step. This many in a row is divergence.
const PATIENCE: usize = 5;

/// A model and what it learns from.
pub trait Task: Sync {
    type Model: Sync;

    /// Called once for each device.
    fn model(&self, parameters: &Parameters) -> Result<Self::Model>;

    /// Loads any pretrained weights. A run that resumes has them in its checkpoint.
    fn initialise(&self, parameters: &Parameters) -> Result<()>;

    /// How many examples make an epoch.
    fn examples(&self) -> usize;

    /// The mean loss of `draws`. It must follow from the arguments alone.
    fn loss(&self, model: &Self::Model, draws: &[Draw], pass: Pass) -> Result<Tensor>;

    fn optimizer(&self, parameters: &Parameters, rate: f64) -> Result<Optimizer> {
        Ok(Optimizer::adamw(parameters, AdamW::new(rate).clip_norm(10.0))?)
    }
}

/// With the step's number, this decides all that a step does.
pub struct Plan {
    pub seed: u64,
    pub steps: usize,
    pub batch: usize,
    pub examples: usize,
    pub learning_rate: f64,
    pub save_every: Duration,
}

impl Plan {
    /// A short warm-up, and then half a cosine down to zero.
    fn rate_at(&self, step: usize) -> f64 {
        let warm_up = (step + 1) as f64 / (self.steps / 20).clamp(1, 200) as f64;
        let decay = (1.0 + (PI * step as f64 / self.steps as f64).cos()) / 2.0;
        self.learning_rate * warm_up.min(1.0) * decay
    }
}

/// An operator may refuse a value that is not finite, as the CRF does, before any loss shows it.
fn blame_the_rate(error: anyhow::Error, step: usize, plan: &Plan) -> anyhow::Error {
    match error.downcast_ref() {
        Some(inbounds::Error::InvalidData { .. }) if step > 0 => error.context(format!(
            "training seems to have diverged at step {}. Use a --learning-rate below {:?}",
            step + 1,
            plan.learning_rate
        )),
        _ => error,
    }
}

/// Trains on from the step after the last of `losses`, and adds to them.
///
/// `save` is given only weights that have just had a sound loss, so that the last checkpoint is
/// always a good one. That is why it comes before a step's update, and why the last weights are
/// tried on one more batch.
pub fn fit<T: Task>(
    replicas: &Replicas<'_, T>,
    optimizer: &mut Optimizer,
    plan: &Plan,
    losses: &mut Vec<f32>,
    mut save: impl FnMut(&Optimizer, &[f32]) -> Result<()>,
) -> Result<()> {
    let progress = Progress::new(losses.len(), plan.steps);
    let (mut saved, mut spoilt) = (None::<Instant>, 0);
    loop {
        let step = losses.len();
        let batch = order::draws(plan.seed, [step, plan.steps], plan.batch, plan.examples);
        let blame = |error| blame_the_rate(error, step, plan);
        let (loss, gradients) = replicas.gradients(&batch).map_err(blame)?;
        let first = losses.iter().copied().find(|loss| loss.is_finite()).unwrap_or(loss);
        let fault = if !loss.is_finite() || loss > BLOWN_UP * first.max(1.0) {
            Some(format!("the loss is {loss:.3e}, and began at {first:.3}"))
        } else if step >= plan.steps {
            losses.truncate(plan.steps);
            return save(optimizer, losses);
        } else {
            if spoilt == 0 && saved.is_none_or(|time| time.elapsed() >= plan.save_every) {
                save(optimizer, losses)?;
                saved = Some(Instant::now());
            }
            optimizer.set_learning_rate(plan.rate_at(step))?;
            let report = optimizer.step(gradients).map_err(|error| blame(error.into()))?;
            report.skipped.map(|why| why.to_string())
        };
        losses.push(loss);
        spoilt = if fault.is_some() { spoilt + 1 } else { 0 };
        if let Some(fault) = fault {
            ensure!(
                spoilt < PATIENCE,
                "training diverged at step {}: {fault}. Use a --learning-rate below {:?}",
                losses.len() + 1 - PATIENCE,
                plan.learning_rate
            );
            progress.warn(&format!("step {} is skipped: {fault}", losses.len()));
        }
        progress.show(losses);
    }
}

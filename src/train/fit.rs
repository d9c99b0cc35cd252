//! The training loop.

use std::f64::consts::PI;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use super::devices::{Replicas, no_thread};
use super::event::Listener;
use super::training_set::{Example, TrainingSet};
use super::{Event, OP, order};
use crate::data::parallel;
use crate::nn::Optimizer;
use crate::{Error, Result};

/// A loss this many times the first one means that training has diverged.
const DIVERGED: f32 = 25.0;
/// One odd batch may have its step skipped. This many in a row is divergence.
const MOST_SKIPS: usize = 5;

/// With the step's number, this decides all that a step does.
pub struct Plan {
    pub seed: u64,
    pub steps: usize,
    pub batch: usize,
    pub learning_rate: f64,
    pub save_every: Duration,
    /// In steps.
    pub validate_every: usize,
}

impl Plan {
    /// A short warm-up, and then half a cosine down to zero.
    fn rate_at(&self, step: usize) -> f64 {
        let warm_up = (step + 1) as f64 / (self.steps / 20).clamp(1, 200) as f64;
        let decay = (1.0 + (PI * step as f64 / self.steps as f64).cos()) / 2.0;
        self.learning_rate * warm_up.min(1.0) * decay
    }

    fn diverged(&self, step: usize, fault: &dyn std::fmt::Display) -> Error {
        let message = format!(
            "training diverged at step {step}: {fault}. Use a --learning-rate below {:?}",
            self.learning_rate
        );
        Error::InvalidData { op: OP, message }
    }
}

/// Validates and saves weights that have just had a sound loss. `losses` has one for each step.
pub trait Checkpointer {
    fn validate(&mut self, losses: &[f32], listener: &mut Listener<'_>) -> Result<()>;
    fn save(&mut self, optimizer: &Optimizer, losses: &[f32]) -> Result<()>;
}

pub struct Loop<'a> {
    pub plan: &'a Plan,
    pub training_set: &'a TrainingSet<'a>,
    pub replicas: &'a Replicas,
    pub optimizer: Optimizer,
    pub losses: Vec<f32>,
}

impl Loop<'_> {
    /// Trains on from the step after the last of the losses. Other threads read the photos.
    pub fn run(
        &mut self,
        checkpointer: &mut dyn Checkpointer,
        listener: &mut Listener<'_>,
    ) -> Result<()> {
        let (plan, training_set, first) = (self.plan, self.training_set, self.losses.len());
        std::thread::scope(|scope| {
            let (sender, batches) = sync_channel(1);
            let load = move |step| {
                let draws = order::draws(
                    plan.seed,
                    [step, plan.steps],
                    plan.batch,
                    training_set.examples(),
                );
                parallel::map(&draws, |&draw| training_set.load(draw))
            };
            let load_all = move || (first..).map(load).all(|batch| sender.send(batch).is_ok());
            std::thread::Builder::new().spawn_scoped(scope, load_all).map_err(no_thread)?;
            self.steps(batches, checkpointer, listener)
        })
    }

    /// The last checkpoint must be a good one. That is why it is saved before a step's update, and
    /// why the last weights are tried on one more batch.
    fn steps(
        &mut self,
        batches: Receiver<Result<Vec<Example>>>,
        checkpointer: &mut dyn Checkpointer,
        listener: &mut Listener<'_>,
    ) -> Result<()> {
        let Self { plan, training_set, replicas, optimizer, losses } = self;
        let (started, mut saved, mut skipped) = (Instant::now(), None::<Instant>, 0);
        for batch in batches {
            let step = losses.len();
            // An operator may refuse a value that is not finite, as the CRF does, before any loss shows it.
            let blame = |error| match error {
                Error::InvalidData { .. } if step > 0 => plan.diverged(step + 1, &error),
                _ => error,
            };
            let (loss, gradients) = replicas.gradients(training_set, &batch?).map_err(blame)?;
            let first = losses.iter().copied().find(|loss| loss.is_finite()).unwrap_or(loss);
            let fault = if !loss.is_finite() || loss > DIVERGED * first.max(1.0) {
                Some(format!("the loss is {loss:.3e}, and began at {first:.3}"))
            } else if step >= plan.steps {
                losses.truncate(plan.steps);
                checkpointer.save(optimizer, losses)?;
                return checkpointer.validate(losses, listener);
            } else {
                if skipped == 0 && saved.is_none_or(|time| time.elapsed() >= plan.save_every) {
                    checkpointer.save(optimizer, losses)?;
                    saved = Some(Instant::now());
                }
                if step > 0 && step % plan.validate_every == 0 {
                    checkpointer.validate(losses, listener)?;
                }
                optimizer.set_learning_rate(plan.rate_at(step))?;
                optimizer.step(gradients).map_err(blame)?.skipped.map(|why| why.to_string())
            };
            losses.push(loss);
            skipped = if fault.is_some() { skipped + 1 } else { 0 };
            match fault {
                Some(fault) if skipped == MOST_SKIPS => {
                    return Err(plan.diverged(step + 2 - MOST_SKIPS, &fault));
                }
                Some(fault) => {
                    listener.note(format_args!("step {} is skipped: {fault}", step + 1))?
                }
                None => {}
            }
            if step < plan.steps {
                let recent =
                    &losses[losses.len().saturating_sub(plan.steps.div_ceil(20).min(50))..];
                let (loss, seconds) = (
                    recent.iter().sum::<f32>() / recent.len() as f32,
                    started.elapsed().as_secs_f64(),
                );
                listener.tell(Event::Step { done: step + 1, total: plan.steps, loss, seconds })?;
            }
        }
        Err(Error::Internal { op: OP, message: "the thread that reads photos has stopped".into() })
    }
}

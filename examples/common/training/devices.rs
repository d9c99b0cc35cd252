//! The devices, and a copy of the model on each.

use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use inbounds::nn::{NamedGradients, Parameters, Pass};
use inbounds::{Gpu, GpuOptions, ops};

use super::fit::Task;
use super::order::Draw;

/// A device, opened on first use. The first is the default one. The others take turns over the
/// adapters of its kind and backend, so that a card is not paired with a software driver.
pub fn get(index: usize) -> Result<Gpu> {
    static OPEN: Mutex<Vec<Gpu>> = Mutex::new(Vec::new());
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    while open.len() <= index {
        let gpu = match open.first().map(Gpu::adapter) {
            None => Gpu::new()?,
            Some(first) => {
                let adapters = Gpu::adapters();
                let own = adapters
                    .iter()
                    .position(|other| (&other.name, other.backend) == (&first.name, first.backend))
                    .unwrap_or(0);
                let mut alike: Vec<_> = (own..adapters.len()).chain(0..own).collect();
                alike.retain(|&i| {
                    (adapters[i].kind, adapters[i].backend) == (first.kind, first.backend)
                });
                let turn = alike.iter().cycle().nth(open.len()).unwrap_or(&own);
                Gpu::with_options(GpuOptions::new().adapter_index(*turn))?
            }
        };
        open.push(gpu);
    }
    Ok(open[index].clone())
}

/// The optimiser works on the first copy, and the others follow it.
pub struct Replicas<'a, T: Task> {
    task: &'a T,
    copies: Vec<(Parameters, T::Model)>,
}

impl<'a, T: Task> Replicas<'a, T> {
    pub fn new(task: &'a T, count: usize, seed: u64) -> Result<Self> {
        let copies = (0..count).map(|index| {
            let parameters = Parameters::new(&get(index)?, seed);
            task.model(&parameters).map(|model| (parameters, model))
        });
        Ok(Self { task, copies: copies.collect::<Result<_>>()? })
    }

    pub fn parameters(&self) -> &Parameters {
        &self.copies[0].0
    }

    pub fn into_model(mut self) -> T::Model {
        self.copies.swap_remove(0).1
    }

    /// The mean loss of a batch and its gradients. Each device takes a share, on its own thread.
    pub fn gradients(&self, batch: &[Draw]) -> Result<(f32, NamedGradients)> {
        let count = self.copies.len();
        let shares = std::thread::scope(|scope| {
            let threads = (1..count).map(|index| {
                std::thread::Builder::new().spawn_scoped(scope, move || self.share(index, batch))
            });
            let threads =
                threads.collect::<Result<Vec<_>, _>>().context("cannot start a thread")?;
            let first = self.share(0, batch);
            let others = threads.into_iter().map(|thread| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            std::iter::once(first).chain(others).collect::<Result<Vec<_>>>()
        })?;
        let loss = shares.iter().map(|(loss, _)| loss).sum::<f32>() / count as f32;
        let gradients = shares.into_iter().map(|(_, gradients)| gradients);
        Ok((loss, NamedGradients::average(self.parameters().gpu(), gradients)?))
    }

    fn share(&self, index: usize, batch: &[Draw]) -> Result<(f32, NamedGradients)> {
        let ((parameters, model), count) = (&self.copies[index], self.copies.len());
        if index > 0 {
            parameters.copy_from(self.parameters())?;
        }
        let draws = &batch[index * batch.len() / count..(index + 1) * batch.len() / count];
        let loss = self.task.loss(model, draws, Pass::training(draws[0].seed))?;
        // The devices count equally in the average, so a larger share must weigh more.
        let loss = ops::mul(&loss, (draws.len() * count) as f64 / batch.len() as f64)?;
        let gradients = parameters.gradients(&loss.backward()?)?;
        Ok((loss.to_scalar()?, gradients))
    }
}

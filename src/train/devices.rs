//! The devices, and a copy of the model on each.

use std::sync::Arc;

use super::OP;
use super::training_set::{Example, TrainingSet};
use crate::models::config::Description;
use crate::models::network::Network;
use crate::nn::{NamedGradients, Parameters, Pass};
use crate::{Error, Gpu, GpuOptions, Result, ops};

/// `first`, and others that take turns over the adapters of its kind and backend, so that a card is
/// not paired with a software driver.
fn open(first: &Gpu, count: usize) -> Result<Vec<Gpu>> {
    let (adapters, wanted) =
        (if count > 1 { Gpu::adapters() } else { Vec::new() }, first.adapter());
    let own = adapters
        .iter()
        .position(|other| (&other.name, other.backend) == (&wanted.name, wanted.backend))
        .unwrap_or(0);
    let mut alike = Vec::from_iter((own..adapters.len()).chain(0..own));
    alike.retain(|&index| {
        (adapters[index].kind, adapters[index].backend) == (wanted.kind, wanted.backend)
    });
    let options = GpuOptions::new().precision(first.precision()).check(first.is_checking());
    let other = |turn: usize| {
        Gpu::with_options(
            options.clone().adapter_index(*alike.iter().cycle().nth(turn).unwrap_or(&own)),
        )
    };
    [Ok(first.clone())].into_iter().chain((1..count).map(other)).collect()
}

pub fn no_thread(error: std::io::Error) -> Error {
    Error::TooLarge { op: OP, message: format!("cannot start a thread: {error}") }
}

/// The optimiser works on the first copy, and the others follow it.
pub struct Replicas(Vec<(Parameters, Arc<Network>)>);

impl Replicas {
    pub fn new(gpu: &Gpu, description: &Description, count: usize, seed: u64) -> Result<Self> {
        let copies = open(gpu, count)?.into_iter().map(|gpu| {
            let parameters = Parameters::new(&gpu, seed);
            Network::new(&parameters, description).map(|network| (parameters, network.into()))
        });
        copies.collect::<Result<_>>().map(Self)
    }

    pub fn parameters(&self) -> &Parameters {
        &self.0[0].0
    }

    pub fn network(&self) -> Arc<Network> {
        self.0[0].1.clone()
    }

    /// The mean loss of a batch and its gradients. Each device takes a share, on its own thread.
    pub fn gradients(
        &self,
        training_set: &TrainingSet<'_>,
        batch: &[Example],
    ) -> Result<(f32, NamedGradients)> {
        let count = self.0.len();
        let shares = std::thread::scope(|scope| {
            let threads = (1..count).map(|index| {
                std::thread::Builder::new()
                    .spawn_scoped(scope, move || self.share(index, training_set, batch))
            });
            let threads = threads.collect::<Result<Vec<_>, _>>().map_err(no_thread)?;
            let first = self.share(0, training_set, batch);
            let others = threads.into_iter().map(|thread| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            std::iter::once(first).chain(others).collect::<Result<Vec<_>>>()
        })?;
        let loss = shares.iter().map(|(loss, _)| loss).sum::<f32>() / count as f32;
        let gradients = shares.into_iter().map(|(_, gradients)| gradients);
        Ok((loss, NamedGradients::average(self.parameters().gpu(), gradients)?))
    }

    fn share(
        &self,
        index: usize,
        training_set: &TrainingSet<'_>,
        batch: &[Example],
    ) -> Result<(f32, NamedGradients)> {
        let ((parameters, network), count) = (&self.0[index], self.0.len());
        if index > 0 {
            parameters.copy_from(self.parameters())?;
        }
        let own = &batch[index * batch.len() / count..(index + 1) * batch.len() / count];
        let loss =
            training_set.loss(parameters.gpu(), network, own, Pass::training(own[0].draw.seed))?;
        // The devices count equally in the average, so a larger share must weigh more.
        let loss = ops::mul(&loss, (own.len() * count) as f64 / batch.len() as f64)?;
        let gradients = parameters.gradients(&loss.backward()?)?;
        Ok((loss.to_scalar()?, gradients))
    }
}

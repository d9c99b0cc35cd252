//! Optimisers, whose steps change everything or nothing.

mod options;
mod report;

use std::collections::BTreeMap;

pub(super) use options::is_non_negative;
pub use options::{AdamW, Sgd};
use options::{Settings, check_non_negative};
pub use report::{Skipped, Step};

use super::{NamedGradients, Parameter, Parameters};
use crate::gpu::Call;
use crate::ops::optimize::{Update, norms};
use crate::{Result, Tensor};

const STEP: &str = "Optimizer::step";

/// Updates the weights of one [`Parameters`] from their gradients.
#[derive(Debug)]
pub struct Optimizer {
    pub(super) parameters: Parameters,
    /// By name, for each weight that has been updated.
    pub(super) states: BTreeMap<String, WeightState>,
    method: Method,
    settings: Settings,
    rate_factors: BTreeMap<String, f64>,
    decay_factors: BTreeMap<String, f64>,
}

#[derive(Clone, Copy, Debug)]
enum Method {
    Sgd { momentum: f64, nesterov: bool },
    AdamW { betas: [f64; 2], epsilon: f64 },
}

/// An optimiser's state for one weight.
#[derive(Debug, Default)]
pub(super) struct WeightState {
    pub updates: u64,
    /// One for each of [`Optimizer::state_names`].
    pub tensors: Vec<Tensor>,
}

/// A parameter with a tensor that is meant for it: a gradient, or a new value.
struct Entry {
    /// Relative to the optimiser's scope.
    name: String,
    parameter: Parameter,
    tensor: Tensor,
}

impl Optimizer {
    /// Stochastic gradient descent on `parameters`.
    pub fn sgd(parameters: &Parameters, options: Sgd) -> Result<Self> {
        options.check(Call::new("Optimizer::sgd", parameters.gpu()))?;
        let Sgd { settings, momentum, nesterov } = options;
        Ok(Self::new(parameters, Method::Sgd { momentum, nesterov }, settings))
    }

    /// AdamW on `parameters`.
    pub fn adamw(parameters: &Parameters, options: AdamW) -> Result<Self> {
        options.check(Call::new("Optimizer::adamw", parameters.gpu()))?;
        let AdamW { settings, betas, epsilon } = options;
        Ok(Self::new(parameters, Method::AdamW { betas, epsilon }, settings))
    }

    fn new(parameters: &Parameters, method: Method, settings: Settings) -> Self {
        let (states, rate_factors, decay_factors) = Default::default();
        Self {
            parameters: parameters.clone(),
            states,
            method,
            settings,
            rate_factors,
            decay_factors,
        }
    }

    /// The learning rate of the next step.
    pub fn learning_rate(&self) -> f64 {
        self.settings.learning_rate
    }

    /// Sets the learning rate, as a schedule does before each step.
    pub fn set_learning_rate(&mut self, learning_rate: impl Into<f64>) -> Result<()> {
        let (call, rate) = (self.call("Optimizer::set_learning_rate"), learning_rate.into());
        check_non_negative(call, "the learning rate", rate)?;
        self.settings.learning_rate = rate;
        Ok(())
    }

    /// Gives the weights whose names are `chosen` `factor` times the learning rate of the others.
    pub fn scale_learning_rate(
        &mut self,
        chosen: impl Fn(&str) -> bool,
        factor: impl Into<f64>,
    ) -> Result<()> {
        let factors = self.factors("Optimizer::scale_learning_rate", chosen, factor.into())?;
        self.rate_factors.extend(factors);
        Ok(())
    }

    /// Gives the weights whose names are `chosen` `factor` times the weight decay of the others.
    pub fn scale_weight_decay(
        &mut self,
        chosen: impl Fn(&str) -> bool,
        factor: impl Into<f64>,
    ) -> Result<()> {
        let factors = self.factors("Optimizer::scale_weight_decay", chosen, factor.into())?;
        self.decay_factors.extend(factors);
        Ok(())
    }

    /// Clips the gradients, updates each weight that has one, and moves the batch norms' running
    /// statistics. It waits for the device, so it also gives any error that the gradients carry.
    ///
    /// If anything would not be finite, the step is skipped and says why. After a skipped step or
    /// an error, the weights, the statistics and the optimiser's state are as they were.
    pub fn step(&mut self, gradients: NamedGradients) -> Result<Step> {
        let statistics = self.entries("the statistic", gradients.statistics)?;
        let gradients = self.entries("the gradient", gradients.gradients)?;
        let tensors: Vec<_> =
            gradients.iter().chain(&statistics).map(|entry| &entry.tensor).collect();
        let norms = norms(self.call(STEP), &tensors)?;
        let (of_gradients, of_statistics) = norms.split_at(gradients.len());
        let gradient_norm = of_gradients.iter().fold(0.0, |norm: f64, &part| norm.hypot(part));
        let first_non_finite = |entries: &[Entry], norms: &[f64]| {
            let (entry, _) = entries.iter().zip(norms).find(|(_, norm)| !norm.is_finite())?;
            Some(entry.parameter.name().to_owned())
        };
        let mut skipped = (first_non_finite(&gradients, of_gradients).map(Skipped::Gradient))
            .or_else(|| first_non_finite(&statistics, of_statistics).map(Skipped::Statistic));
        if skipped.is_none() {
            let clip = (self.settings.clip_norm / (gradient_norm + 1e-6)).min(1.0);
            skipped = self.update(gradients, clip)?;
        }
        if skipped.is_none() {
            statistics.iter().for_each(|entry| entry.parameter.replace(&entry.tensor));
        }
        Ok(Step { gradient_norm, skipped })
    }

    /// Computes all new weights beside the old, and puts them in place if all are finite.
    fn update(&mut self, gradients: Vec<Entry>, clip: f64) -> Result<Option<Skipped>> {
        let (call, initial) = (self.call(STEP), WeightState::default());
        let overflows = call.filled(&[gradients.len()], 0)?;
        let (mut weights, mut states) = (Vec::new(), Vec::new());
        // Each gradient is dropped as soon as it is used, which makes room for the next results.
        for (slot, Entry { name, parameter, tensor: gradient }) in gradients.into_iter().enumerate()
        {
            let factor = |factors: &BTreeMap<String, f64>| *factors.get(&name).unwrap_or(&1.0);
            let update = Update {
                call,
                weight: &parameter.value(),
                gradient: &gradient,
                clip,
                learning_rate: self.settings.learning_rate * factor(&self.rate_factors),
                weight_decay: self.settings.weight_decay * factor(&self.decay_factors),
                overflows: &overflows,
                slot,
            };
            let state = self.states.get(&name).unwrap_or(&initial);
            let (old, updates) = (&state.tensors, state.updates.saturating_add(1));
            let (weight, tensors) = match self.method {
                Method::Sgd { momentum, nesterov } => {
                    update.sgd(momentum, nesterov, old.first())?
                }
                Method::AdamW { betas, epsilon } => update.adamw(betas, epsilon, old, updates)?,
            };
            weights.push(Entry { name, parameter, tensor: weight });
            states.push(WeightState { updates, tensors });
        }
        if let Some(slot) = overflows.read_words::<u32>(STEP)?.iter().position(|&mark| mark != 0) {
            return Ok(Some(Skipped::Update(weights[slot].parameter.name().to_owned())));
        }
        for (Entry { name, parameter, tensor }, state) in weights.into_iter().zip(states) {
            parameter.replace(&tensor);
            self.states.insert(name, state);
        }
        Ok(None)
    }

    /// Pairs each tensor with its parameter, leaving out those that are frozen.
    fn entries(&self, what: &str, tensors: BTreeMap<String, Tensor>) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for (name, tensor) in tensors {
            let parameter = self.parameters.get(&name).ok_or_else(|| {
                self.call(STEP).bad_argument(format!(
                    "the optimiser has no weight {name:?}; name the gradients with the same \
                     scope of the same model as it was given"
                ))
            })?;
            parameter.check_compatible(STEP, what, &tensor)?;
            if !parameter.is_frozen() {
                entries.push(Entry { name, parameter, tensor });
            }
        }
        Ok(entries)
    }

    fn factors(
        &self,
        op: &'static str,
        chosen: impl Fn(&str) -> bool,
        factor: f64,
    ) -> Result<Vec<(String, f64)>> {
        check_non_negative(self.call(op), "the factor", factor)?;
        let names = self.parameters.all().into_keys().filter(|name| chosen(name));
        let factors: Vec<_> = names.map(|name| (name, factor)).collect();
        if factors.is_empty() {
            return Err(self
                .call(op)
                .bad_argument("no weight was chosen; see `Parameters::all` for their names"));
        }
        Ok(factors)
    }

    fn call(&self, op: &'static str) -> Call<'_> {
        Call::new(op, self.parameters.gpu())
    }

    /// The method's name in a checkpoint.
    pub(super) fn method_name(&self) -> &'static str {
        match self.method {
            Method::Sgd { momentum, .. } if momentum > 0.0 => "sgd with momentum",
            Method::Sgd { .. } => "sgd",
            Method::AdamW { .. } => "adamw",
        }
    }

    /// PyTorch's names for the tensors that it keeps for each weight.
    pub(super) fn state_names(&self) -> &'static [&'static str] {
        match self.method {
            Method::Sgd { momentum, .. } if momentum > 0.0 => &["momentum_buffer"],
            Method::Sgd { .. } => &[],
            Method::AdamW { .. } => &["exp_avg", "exp_avg_sq"],
        }
    }
}

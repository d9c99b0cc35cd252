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
use crate::ops::optimize::{Checks, Findings, Update};
use crate::{Result, Tensor};

const STEP: &str = "Optimizer::step";

/// Updates the weights of one [`Parameters`] from their gradients.
///
/// ```
/// use inbounds::nn::{AdamW, Linear, Optimizer, Parameters};
///
/// # let parameters = Parameters::new(&inbounds::Gpu::new()?, 7);
/// # Linear::builder(4, 2).build(&parameters.scope("trunk"))?;
/// let mut optimizer = Optimizer::adamw(&parameters, AdamW::new(1e-3).clip_norm(10))?;
/// optimizer.scale_learning_rate(|name| name.starts_with("trunk."), 0.1)?;
/// optimizer.scale_weight_decay(|name| name.ends_with(".bias"), 0)?;
/// # Ok::<(), inbounds::Error>(())
/// ```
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
    /// statistics. A weight with no gradient is left alone, weight decay included.
    ///
    /// A step changes everything or nothing. If a gradient, a statistic or an update is not finite,
    /// it is [skipped](Skipped) and says why. If the budget is short, or the gradients carry a
    /// fault such as a label out of range, that is its error. Either way the weights, the
    /// statistics and the optimiser's state stay as they were.
    ///
    /// So a step waits for the device once, and holds the new weights and state beside the old
    /// until it ends. It frees each gradient as it goes. At its peak it holds 2 copies of the
    /// trained weights for plain SGD, 4 with momentum and 6 for AdamW, and one more of the largest
    /// weight.
    pub fn step(&mut self, gradients: NamedGradients) -> Result<Step> {
        let statistics = self.entries("the statistic", gradients.statistics)?;
        let gradients = self.entries("the gradient", gradients.gradients)?;
        let tensors: Vec<_> =
            gradients.iter().chain(&statistics).map(|entry| &entry.tensor).collect();
        let checks = Checks::new(self.call(STEP), &tensors)?;
        let (weights, states) = self.updated(&checks, gradients)?;
        let Findings { norms, overflowed } = checks.wait()?;

        let (of_gradients, of_statistics) = norms.split_at(weights.len());
        let gradient_norm = of_gradients.iter().fold(0.0, |norm: f64, &part| norm.hypot(part));
        let name = |entry: &Entry| entry.parameter.name().to_owned();
        let first_non_finite = |entries: &[Entry], norms: &[f64]| {
            norms.iter().position(|norm| !norm.is_finite()).map(|slot| name(&entries[slot]))
        };
        let skipped = (first_non_finite(&weights, of_gradients).map(Skipped::Gradient))
            .or_else(|| first_non_finite(&statistics, of_statistics).map(Skipped::Statistic))
            .or_else(|| overflowed.map(|slot| Skipped::Update(name(&weights[slot]))));
        if skipped.is_none() {
            weights.iter().chain(&statistics).for_each(|new| new.parameter.replace(&new.tensor));
            self.states.extend(weights.into_iter().map(|entry| entry.name).zip(states));
        }
        Ok(Step { gradient_norm, skipped })
    }

    /// Starts computing all new weights and their states, beside the old.
    fn updated(
        &self,
        checks: &Checks<'_>,
        gradients: Vec<Entry>,
    ) -> Result<(Vec<Entry>, Vec<WeightState>)> {
        let (clip_norm, initial) = (self.settings.clip_norm, WeightState::default());
        let clip = clip_norm.is_finite().then(|| checks.clip_factor(gradients.len(), clip_norm));
        let clip = clip.transpose()?;
        let (mut weights, mut states) = (Vec::new(), Vec::new());
        // Each gradient is dropped as soon as it is used, which makes room for the next results.
        for (slot, Entry { name, parameter, tensor: gradient }) in gradients.into_iter().enumerate()
        {
            let factor = |factors: &BTreeMap<String, f64>| *factors.get(&name).unwrap_or(&1.0);
            let update = Update {
                checks,
                slot,
                weight: &parameter.value(),
                gradient: &gradient,
                clip: clip.as_ref(),
                learning_rate: self.settings.learning_rate * factor(&self.rate_factors),
                weight_decay: self.settings.weight_decay * factor(&self.decay_factors),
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
        Ok((weights, states))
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

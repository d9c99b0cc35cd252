//! The settings of the two optimisers.

use crate::Result;
use crate::gpu::Call;

/// What both optimisers have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub learning_rate: f64,
    pub weight_decay: f64,
    pub clip_norm: f64,
}

/// Stochastic gradient descent, by the formulas of PyTorch's `SGD`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sgd {
    pub(super) settings: Settings,
    pub(super) momentum: f64,
    pub(super) nesterov: bool,
}

/// Adam with decoupled weight decay, by the formulas of PyTorch's `AdamW`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct AdamW {
    pub(super) settings: Settings,
    pub(super) betas: [f64; 2],
    pub(super) epsilon: f64,
}

macro_rules! common_builders {
    () => {
        /// How strongly each step pulls the weights towards zero.
        pub fn weight_decay(mut self, weight_decay: impl Into<f64>) -> Self {
            self.settings.weight_decay = weight_decay.into();
            self
        }

        /// Scales the gradients down when their joint Euclidean norm is above `largest`, as
        /// PyTorch's `clip_grad_norm_` does. By default nothing is clipped.
        pub fn clip_norm(mut self, largest: impl Into<f64>) -> Self {
            self.settings.clip_norm = largest.into();
            self
        }
    };
}

impl Sgd {
    /// No momentum and no weight decay.
    pub fn new(learning_rate: impl Into<f64>) -> Self {
        Self { settings: Settings::new(learning_rate.into(), 0.0), momentum: 0.0, nesterov: false }
    }

    common_builders!();

    /// The fraction of the last step's velocity that the next one keeps. 0.9 is usual.
    pub fn momentum(self, momentum: impl Into<f64>) -> Self {
        Self { momentum: momentum.into(), ..self }
    }

    /// Whether the momentum is Nesterov's.
    pub fn nesterov(self, nesterov: bool) -> Self {
        Self { nesterov, ..self }
    }

    pub(super) fn check(self, call: Call<'_>) -> Result<()> {
        self.settings.check(call)?;
        check_fraction(call, "momentum", self.momentum)
    }
}

impl AdamW {
    /// PyTorch's defaults: betas of 0.9 and 0.999, an epsilon of 1e-8, and a weight decay of 0.01.
    pub fn new(learning_rate: impl Into<f64>) -> Self {
        Self {
            settings: Settings::new(learning_rate.into(), 0.01),
            betas: [0.9, 0.999],
            epsilon: 1e-8,
        }
    }

    common_builders!();

    /// The decay rates of the moving averages of the gradient and of its square.
    pub fn betas(self, first: impl Into<f64>, second: impl Into<f64>) -> Self {
        Self { betas: [first.into(), second.into()], ..self }
    }

    /// What is added to the root of the averaged square, before dividing by it.
    pub fn epsilon(self, epsilon: impl Into<f64>) -> Self {
        Self { epsilon: epsilon.into(), ..self }
    }

    pub(super) fn check(self, call: Call<'_>) -> Result<()> {
        self.settings.check(call)?;
        self.betas.iter().try_for_each(|&beta| check_fraction(call, "a beta", beta))?;
        let is_usable = self.epsilon > 0.0 && (self.epsilon as f32).is_normal();
        require(call, is_usable, "epsilon", self.epsilon, "above 0 and finite as an f32")
    }
}

impl Settings {
    fn new(learning_rate: f64, weight_decay: f64) -> Self {
        Self { learning_rate, weight_decay, clip_norm: f64::INFINITY }
    }

    fn check(self, call: Call<'_>) -> Result<()> {
        check_non_negative(call, "the learning rate", self.learning_rate)?;
        check_non_negative(call, "weight_decay", self.weight_decay)?;
        require(call, self.clip_norm > 0.0, "clip_norm", self.clip_norm, "above 0")
    }
}

pub(in crate::nn) fn is_non_negative(value: f64) -> bool {
    (0.0..=f32::MAX.into()).contains(&value)
}

pub(super) fn check_non_negative(call: Call<'_>, name: &str, value: f64) -> Result<()> {
    require(call, is_non_negative(value), name, value, "at least 0 and finite as an f32")
}

fn check_fraction(call: Call<'_>, name: &str, value: f64) -> Result<()> {
    require(call, (0.0..1.0).contains(&value), name, value, "at least 0 and below 1")
}

fn require(call: Call<'_>, holds: bool, name: &str, value: f64, rule: &str) -> Result<()> {
    match holds {
        true => Ok(()),
        false => Err(call.bad_argument(format!("{name} is {value:?}, but must be {rule}"))),
    }
}

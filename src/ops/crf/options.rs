//! The options of the mean field.

use crate::Result;
use crate::gpu::Call;

const MAX_ITERATIONS: usize = 1000;
const MAX_LABELS: usize = 4096;

/// Options for [`dense_crf`](super::dense_crf). The defaults are CRF-RNN's, for photos of about
/// 500×500.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct DenseCrf {
    pub(super) iterations: usize,
    pub(super) theta_alpha: f64,
    pub(super) theta_beta: f64,
    pub(super) theta_gamma: f64,
}

impl Default for DenseCrf {
    fn default() -> Self {
        Self { iterations: 10, theta_alpha: 160.0, theta_beta: 3.0, theta_gamma: 3.0 }
    }
}

impl DenseCrf {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The steps of the mean field: 0 to 1,000. The default is 10.
    pub fn iterations(self, iterations: usize) -> Self {
        Self { iterations, ..self }
    }

    /// How far the bilateral filter reaches, in pixels. The default is 160.
    pub fn theta_alpha(self, theta_alpha: impl Into<f64>) -> Self {
        Self { theta_alpha: theta_alpha.into(), ..self }
    }

    /// How far the bilateral filter reaches in colour, in the image's units. The default is 3.
    pub fn theta_beta(self, theta_beta: impl Into<f64>) -> Self {
        Self { theta_beta: theta_beta.into(), ..self }
    }

    /// How far the spatial filter reaches, in pixels. The default is 3.
    pub fn theta_gamma(self, theta_gamma: impl Into<f64>) -> Self {
        Self { theta_gamma: theta_gamma.into(), ..self }
    }

    /// Checks these options, and the number of `labels` that the argument `name` has.
    pub(crate) fn check(self, call: Call<'_>, name: &str, labels: usize) -> Result<()> {
        let Self { iterations, theta_alpha, theta_beta, theta_gamma } = self;
        for (name, theta) in
            [("theta_alpha", theta_alpha), ("theta_beta", theta_beta), ("theta_gamma", theta_gamma)]
        {
            if !(theta > 0.0 && theta.is_finite()) {
                return Err(call.bad_argument(format!(
                    "{name} is {theta:?}, but must be positive and finite"
                )));
            }
        }
        if iterations > MAX_ITERATIONS {
            return Err(call.too_large(format!(
                "iterations is {iterations}, and the limit is {MAX_ITERATIONS}; 5 to 10 are usual"
            )));
        }
        if labels == 0 {
            return Err(call.bad_shape(format!("{name} has 0 labels, but needs at least one")));
        }
        if labels > MAX_LABELS {
            return Err(call
                .too_large(format!("{name} has {labels} labels, and the limit is {MAX_LABELS}")));
        }
        Ok(())
    }
}

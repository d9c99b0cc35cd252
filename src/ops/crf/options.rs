//! The options of the mean field.

use super::CrfKernel;
use super::embedding::ISOLATING_THETA;
use super::problem::{Potential, check_image_size};
use super::value_check::ValueCheck;
use crate::gpu::Call;
use crate::{Result, Tensor};

const MAX_ITERATIONS: usize = 1000;
const MAX_LABELS: usize = 4096;
/// The most that a colour may be in units of `theta_beta`. With five features, coordinates then
/// fit 31 bits.
const MAX_COLOUR: f64 = (1 << 28) as f64;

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
        check_iterations(call, iterations)?;
        check_labels(call, name, labels)
    }

    /// Checks these options, and that `image` fits the argument `name`, which stands for scores of
    /// `shape`.
    pub(super) fn check_with_image(
        self,
        call: Call<'_>,
        image: &Tensor,
        name: &str,
        shape @ [batch, labels, height, width]: [usize; 4],
    ) -> Result<()> {
        self.check(call, name, labels)?;
        call.expect_shape("image", image, &[batch, 3, height, width], name)?;
        image.warn_if_tracked(call.op, "image");
        check_image_size(call, [height, width], true, 5)?;
        call.element_count(&shape).map(drop)
    }

    /// Those of the spatial and the bilateral kernel. Waits for `checks`, and that of `image`.
    pub(super) fn potentials(
        self,
        call: Call<'_>,
        image: &Tensor,
        checks: ValueCheck<'_>,
    ) -> Result<[Potential; 2]> {
        let Self { theta_alpha, theta_beta, theta_gamma, .. } = self;
        let theta_beta = if theta_alpha > ISOLATING_THETA { theta_beta } else { f64::INFINITY };
        let colours = checks.measure("image", image)?;
        let largest = colours.iter().flatten().fold(0f64, |largest, end| largest.max(end.abs()));
        if largest / theta_beta > MAX_COLOUR {
            return Err(call.too_large(format!(
                "image has a value of size {:?}, and theta_beta is {theta_beta:?}, but their ratio \
                 must be at most 2^28; use colours from 0 to 255, or a larger theta_beta",
                largest as f32
            )));
        }
        let size = [image.shape()[2], image.shape()[3]];
        let spatial = CrfKernel::spatial(theta_gamma, theta_gamma);
        let bilateral = CrfKernel::bilateral(theta_alpha, theta_alpha, image, &[theta_beta; 3]);
        Ok([spatial.potential(size, &[]), bilateral.potential(size, &colours)])
    }
}

pub(super) fn check_iterations(call: Call<'_>, iterations: usize) -> Result<()> {
    if iterations > MAX_ITERATIONS {
        return Err(call.too_large(format!(
            "iterations is {iterations}, and the limit is {MAX_ITERATIONS}; 5 to 10 are usual"
        )));
    }
    Ok(())
}

/// Checks the number of `labels` that the argument `name` has.
pub(super) fn check_labels(call: Call<'_>, name: &str, labels: usize) -> Result<()> {
    if labels == 0 {
        return Err(call.bad_shape(format!("{name} has 0 labels, but needs at least one")));
    }
    if labels > MAX_LABELS {
        return Err(
            call.too_large(format!("{name} has {labels} labels, and the limit is {MAX_LABELS}"))
        );
    }
    Ok(())
}

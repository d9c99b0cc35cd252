//! Weight initialisation.

use crate::gpu::Call;
use crate::ops::random::{Distribution, Key, draw};
use crate::{Result, Tensor};

/// How a weight starts. As in PyTorch, the fan in of a shape `[A, B, ..]` is `B` times the sizes
/// after it, and its fan out is `A` times those.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// Uniform within `±1 / √(fan in)`, the default of PyTorch's layers.
    #[default]
    FanIn,
    /// Normal with a variance of `2 / fan in`, which suits a layer before a ReLU.
    He,
    /// Uniform within `±√(6 / (fan in + fan out))`.
    Xavier,
    /// Normal about zero, with this standard deviation.
    Normal(f64),
    /// Uniform between this bound and its negative.
    Uniform(f64),
    /// This value everywhere.
    Constant(f64),
}

impl Init {
    /// A tensor of `shape`, with the fan in and fan out of `weight_shape`.
    pub(super) fn tensor(
        self,
        call: Call<'_>,
        shape: &[usize],
        weight_shape: &[usize],
        key: Key,
    ) -> Result<Tensor> {
        // No sample is six standard deviations from zero, so none overflows.
        const MAX_SCALE: f64 = 1e37;
        let product = |sizes: &[usize]| sizes.iter().map(|&size| size.max(1) as f64).product();
        let (fan_in, fan_out): (f64, f64) = match weight_shape {
            [outputs, inputs, kernel @ ..] => {
                (product(&[*inputs]) * product(kernel), product(&[*outputs]) * product(kernel))
            }
            _ => (product(weight_shape), product(weight_shape)),
        };
        let uniform = |bound: f64| Distribution::Uniform { bound: bound as f32 };
        let normal = |deviation: f64| Distribution::Normal { deviation: deviation as f32 };
        let distribution = match self {
            Self::FanIn => uniform(fan_in.sqrt().recip()),
            Self::He => normal((2.0 / fan_in).sqrt()),
            Self::Xavier => uniform((6.0 / (fan_in + fan_out)).sqrt()),
            Self::Normal(deviation @ 0.0..=MAX_SCALE) => normal(deviation),
            Self::Uniform(bound @ 0.0..=MAX_SCALE) => uniform(bound),
            Self::Constant(value) if (value as f32).is_finite() => {
                return call.filled(shape, value as f32);
            }
            _ => {
                return Err(call.bad_argument(format!(
                    "a weight cannot start as {self:?}; a constant must be finite as an f32, and \
                     a deviation or a bound from 0 to {MAX_SCALE:e}"
                )));
            }
        };
        draw(call, shape, distribution, key)
    }
}

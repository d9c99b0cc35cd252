//! How each use of a photo differs from the last.

use std::fmt;
use std::str::FromStr;

use super::order::{Draw, derive_seed};
use crate::error::one_of;
use crate::ops::{self, Conv2d};
use crate::{Error, Result, Tensor};

/// The share of red, green and blue in a pixel's grey.
const LUMA: [f64; 3] = [0.299, 0.587, 0.114];

/// How photos are mirrored at random. It prints and parses as `none`, `horizontal` or `both`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Flips {
    /// For text, and where left and right are different classes.
    None,
    /// From left to right.
    Horizontal,
    /// Upside down too, for photos from above or from a microscope.
    Both,
}

impl fmt::Display for Flips {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["none", "horizontal", "both"][*self as usize])
    }
}

impl FromStr for Flips {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        one_of("Flips::from_str", text, &[Self::None, Self::Horizontal, Self::Both])
    }
}

#[derive(Clone, Copy)]
pub struct Augmentation {
    pub flips: Flips,
    pub scale_jitter: f64,
    pub color_jitter: f64,
}

/// What is done to one photo.
pub struct Change {
    /// Along x and y.
    pub is_flipped: [bool; 2],
    pub zoom: f64,
    /// The factors of brightness, contrast and saturation.
    factors: Option<[f64; 3]>,
}

impl Augmentation {
    pub fn of(self, draw: Draw) -> Change {
        let coin = |purpose| derive_seed(draw.seed, purpose) % 2 == 1;
        let mut random = fastrand::Rng::with_seed(derive_seed(draw.seed, 4));
        let factors = [(); 3].map(|()| 1.0 + self.color_jitter * (2.0 * random.f64() - 1.0));
        Change {
            is_flipped: [
                self.flips != Flips::None && coin(2),
                self.flips == Flips::Both && coin(3),
            ],
            // One of five sizes for a whole batch, so that little is padded.
            zoom: 1.0 + self.scale_jitter * ((draw.step_seed % 5) as f64 / 2.0 - 1.0),
            factors: (self.color_jitter > 0.0).then_some(factors),
        }
    }
}

impl Change {
    /// Flips and recolours `[1, 3, H, W]`, from 0 to 255.
    pub fn apply(&self, colours: Tensor) -> Result<Tensor> {
        let axes = Vec::from_iter(
            [3, 2]
                .into_iter()
                .zip(self.is_flipped)
                .filter_map(|(axis, is_so)| is_so.then_some(axis)),
        );
        let colours = if axes.is_empty() { colours } else { ops::flip(&colours, axes)? };
        let Some([brightness, contrast, saturation]) = self.factors else { return Ok(colours) };
        let mix = |at: usize| {
            (1.0 - saturation) * LUMA[at % 3] + if at / 3 == at % 3 { saturation } else { 0.0 }
        };
        let matrix: [f32; 9] = std::array::from_fn(|at| (brightness * contrast * mix(at)) as f32);
        let weight = Tensor::from_slice(colours.gpu(), [3, 3, 1, 1], &matrix)?;
        let bias = Tensor::from_slice(
            colours.gpu(),
            [3],
            &[(128.0 * brightness * (1.0 - contrast)) as f32; 3],
        )?;
        ops::clamp(&ops::conv2d(&colours, &weight, Some(&bias), Conv2d::new())?, 0, 255)
    }
}

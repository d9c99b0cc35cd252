//! How a photo of any size becomes a network's input: resized, or cut into tiles.

use serde::{Deserialize, Serialize};

use crate::vision::tiles;
use crate::vision::view::Region;
use crate::{Result, Tensor, ops};

/// Sizes are in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Framing {
    /// All of the photo, shrunk if it is larger than this.
    Whole { longest_side: u16 },
    /// The same, by its area.
    Area { most_pixels: u32 },
    /// Shrunk or enlarged until a side reaches its limit, as in torchvision.
    Scaled { shortest_side: u16, longest_side: u16 },
    /// Squares at the photo's own scale. An object no larger than `overlap` is whole in one of them.
    Tiles { side: u16, overlap: u16 },
}

impl Framing {
    pub const SIDES: std::ops::RangeInclusive<usize> = 32..=8192;

    /// `side` is one of [`SIDES`](Self::SIDES).
    pub fn longest(side: usize) -> Self {
        Self::Scaled { shortest_side: side as u16, longest_side: side as u16 }
    }

    pub fn is_valid(self) -> bool {
        let fits = |side: u16| Self::SIDES.contains(&side.into());
        match self {
            Self::Whole { longest_side } => fits(longest_side),
            Self::Area { most_pixels } => fits(most_pixels.isqrt() as u16),
            Self::Scaled { shortest_side, longest_side } => {
                fits(shortest_side) && fits(longest_side)
            }
            Self::Tiles { side, overlap } => fits(side) && overlap < side,
        }
    }

    /// From the pixels of a region of this size to those of the input.
    pub fn scale(self, [height, width]: [usize; 2]) -> f64 {
        let (short, long) = (height.min(width) as f64, height.max(width) as f64);
        let scale = match self {
            Self::Whole { longest_side } => (f64::from(longest_side) / long).min(1.0),
            Self::Area { most_pixels } => (f64::from(most_pixels) / long / short).sqrt().min(1.0),
            Self::Scaled { shortest_side, longest_side } => {
                (f64::from(shortest_side) / short).min(f64::from(longest_side) / long)
            }
            Self::Tiles { .. } => return 1.0,
        };
        scale.min(*Self::SIDES.end() as f64 / long)
    }

    /// The size at which the network sees a region, once that is enlarged `zoom` times more.
    pub fn seen_size(self, region: [usize; 2], zoom: f64) -> [usize; 2] {
        let nudge = if matches!(self, Self::Whole { .. }) { 0.5 } else { 0.0 };
        region.map(|side| ((side as f64 * self.scale(region) * zoom + nudge) as usize).max(1))
    }

    /// Regions that together cover a photo of this size.
    pub fn regions(self, photo: [usize; 2]) -> Result<Vec<Region>> {
        match self {
            Self::Tiles { side, overlap } => tiles::cover(photo, [side, overlap].map(usize::from)),
            _ => Ok(vec![Region::whole(photo)]),
        }
    }
}

impl std::fmt::Display for Framing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::Whole { longest_side } => write!(f, "photos of at most {longest_side} a side"),
            Self::Area { most_pixels } => write!(f, "photos of at most {most_pixels} pixels"),
            Self::Scaled { shortest_side, longest_side } if shortest_side >= longest_side => {
                write!(f, "photos scaled to a longest side of {longest_side}")
            }
            Self::Scaled { shortest_side, longest_side } => {
                write!(
                    f,
                    "photos scaled to a shortest side of {shortest_side}, within {longest_side}"
                )
            }
            Self::Tiles { side, overlap } => write!(f, "tiles of {side} that overlap by {overlap}"),
        }
    }
}

/// How a channel's values from 0 to 255 become a network's input: (value − mean) / deviation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Normalisation {
    pub mean: [f32; 3],
    pub deviation: [f32; 3],
}

impl Normalisation {
    pub const IMAGENET: Self =
        Self { mean: [123.675, 116.28, 103.53], deviation: [58.395, 57.12, 57.375] };

    /// Normalises `colours`, which are `[N, 3, H, W]`.
    pub fn apply(&self, colours: &Tensor) -> Result<Tensor> {
        let by_channel = |values: &[f32]| Tensor::from_slice(colours.gpu(), [3, 1, 1], values);
        ops::div(&ops::sub(colours, &by_channel(&self.mean)?)?, &by_channel(&self.deviation)?)
    }
}

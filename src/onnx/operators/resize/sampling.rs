//! Where the outputs of one resized axis lie.
//!
//! Positions are worked out in f32, as onnxruntime does. The nearest cell can depend on that.

use std::ops::Range;

use crate::Result;
use crate::gpu::Call;
use crate::ops::resize::{Interpolation, Taps};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    TfHalfPixel,
    AlignCorners,
    Asymmetric,
    Crop,
}

impl Coordinates {
    pub const NAMES: &[(&str, Self)] = &[
        ("half_pixel", Self::HalfPixel),
        ("half_pixel_symmetric", Self::HalfPixelSymmetric),
        ("pytorch_half_pixel", Self::PytorchHalfPixel),
        ("tf_half_pixel_for_nn", Self::TfHalfPixel),
        ("align_corners", Self::AlignCorners),
        ("asymmetric", Self::Asymmetric),
        ("tf_crop_and_resize", Self::Crop),
    ];
}

#[derive(Clone, Copy)]
pub(super) enum Rounding {
    HalfDown,
    HalfUp,
    Down,
    Up,
    /// Up where the axis shrinks, and else down.
    ByScale,
}

impl Rounding {
    pub const NAMES: &[(&str, Self)] = &[
        ("round_prefer_floor", Self::HalfDown),
        ("round_prefer_ceil", Self::HalfUp),
        ("floor", Self::Down),
        ("ceil", Self::Up),
    ];

    fn apply(self, position: f32, scale: f32) -> f32 {
        /// A position this near to a half is meant to be one.
        const TIE: f32 = 1e-6;
        let (below, past_half) = (position.floor(), position - position.floor() - 0.5);
        match self {
            Self::HalfDown => below + f32::from(past_half > TIE),
            Self::HalfUp => below + f32::from(past_half >= -TIE),
            Self::ByScale if scale < 1.0 => position.ceil(),
            Self::Down | Self::ByScale => below,
            Self::Up => position.ceil(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Method {
    Nearest(Rounding),
    Weighted(Interpolation),
}

/// One axis, which has at least one cell before and after.
pub(super) struct ResizedAxis {
    pub from: usize,
    pub to: usize,
    pub scale: f32,
    /// Where a crop starts and ends, as fractions of the axis.
    pub roi: [f32; 2],
    pub coordinates: Coordinates,
}

impl ResizedAxis {
    pub fn is_identity(&self) -> bool {
        self.from == self.to && self.scale == 1.0 && self.roi == [0.0, 1.0]
    }

    fn position(&self, output: usize) -> f32 {
        let (x, from, to, [start, end]) =
            (output as f32, self.from as f32, self.to as f32, self.roi);
        match self.coordinates {
            Coordinates::AlignCorners | Coordinates::PytorchHalfPixel if self.to == 1 => 0.0,
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => (x + 0.5) / self.scale - 0.5,
            Coordinates::HalfPixelSymmetric => {
                let offset = from / 2.0 * (1.0 - to / (self.scale * from));
                // This one onnxruntime finishes in f64.
                (f64::from(offset) + (f64::from(x) + 0.5) / f64::from(self.scale) - 0.5) as f32
            }
            Coordinates::TfHalfPixel => (x + 0.5) / self.scale,
            Coordinates::AlignCorners => x * (from - 1.0) / (to - 1.0),
            Coordinates::Asymmetric => x / self.scale,
            Coordinates::Crop if self.to == 1 => 0.5 * (start + end) * (from - 1.0),
            Coordinates::Crop => {
                start * (from - 1.0) + x * (end - start) * (from - 1.0) / (to - 1.0)
            }
        }
    }

    /// The outputs that come from the input: all but those that a crop takes from outside it.
    pub fn inside(&self) -> Range<usize> {
        if self.coordinates != Coordinates::Crop {
            return 0..self.to;
        }
        let is_inside = |&x: &usize| (0.0..=(self.from - 1) as f32).contains(&self.position(x));
        let (first, last) = ((0..self.to).find(is_inside), (0..self.to).rfind(is_inside));
        first.zip(last).map_or(0..0, |(first, last)| first..last + 1)
    }

    /// At least those of the table that the host makes.
    pub fn table_words(&self, method: Method) -> usize {
        match method {
            Method::Nearest(_) => self.to,
            Method::Weighted(interpolation) => {
                self.to * (1 + interpolation.width(self.scale.into()).min(self.from))
            }
        }
    }

    pub fn nearest(&self, rounding: Rounding) -> Vec<u32> {
        let cell = |output| {
            (rounding.apply(self.position(output), self.scale) as u32).min(self.from as u32 - 1)
        };
        self.inside().map(cell).collect()
    }

    pub fn taps(&self, call: Call<'_>, interpolation: Interpolation) -> Result<Taps> {
        let inside = self.inside();
        let position = |output| self.position(inside.start + output).into();
        interpolation.taps(call, [self.from, inside.len()], self.scale.into(), position)
    }
}

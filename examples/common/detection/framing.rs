//! How a photo of any size becomes the network's input: shrunk, or cut into tiles.

use image::{RgbImage, imageops};
use serde::{Deserialize, Serialize};

use super::outline::Outline;
use crate::common::photo;

/// Sizes are in pixels.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Framing {
    /// All of the photo, shrunk if it is larger than this.
    Whole { longest_side: u32 },
    /// Squares at the photo's own scale. An object no larger than `overlap` is whole in one of them.
    Tiles { side: u32, overlap: u32 },
}

impl Framing {
    /// From the pixels of a photo of this width and height to those of its views.
    pub fn scale(self, [width, height]: [u32; 2]) -> f64 {
        match self {
            Self::Whole { longest_side } => {
                (f64::from(longest_side) / f64::from(width.max(height))).min(1.0)
            }
            Self::Tiles { .. } => 1.0,
        }
    }

    /// Views that together cover a photo of this width and height.
    pub fn views(self, photo: [u32; 2]) -> Vec<View> {
        let Self::Tiles { side, overlap } = self else {
            let size =
                photo.map(|side| (f64::from(side) * self.scale(photo)).round().max(1.0) as u32);
            return vec![View { corner: [0, 0], extent: photo, size }];
        };
        // The last tile ends at the photo's edge, so that all have one size.
        let starts = |length: u32| {
            let last = length.saturating_sub(side);
            (0..last).step_by(side.saturating_sub(overlap).max(1) as usize).chain([last])
        };
        let size = photo.map(|length| length.min(side));
        let corners = starts(photo[1]).flat_map(|y| starts(photo[0]).map(move |x| [x, y]));
        corners.map(|corner| View { corner, extent: size, size }).collect()
    }
}

/// A part of a photo, as the network sees it. Pairs are x then y.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct View {
    pub corner: [u32; 2],
    /// Its size in the photo.
    pub extent: [u32; 2],
    /// Its size once it is resized.
    pub size: [u32; 2],
}

impl View {
    pub fn pixels(self, photo: &RgbImage) -> RgbImage {
        let ([x, y], [width, height]) = (self.corner, self.size);
        match photo.dimensions() == (width, height) {
            true => photo.clone(),
            false if self.size != self.extent => photo::resize(photo, width, height),
            false => imageops::crop_imm(photo, x, y, width, height).to_image(),
        }
    }

    /// Height and width, in the library's order.
    pub fn shape(self) -> [usize; 2] {
        [self.size[1] as usize, self.size[0] as usize]
    }

    /// A box of the photo in this view's pixels, if its centre is in the view.
    pub fn see(self, outline: Outline) -> Option<Outline> {
        let seen = outline.moved(self.corner.map(|start| -f64::from(start))).scaled(self.factors());
        let is_inside = |axis: usize| (0.0..=self.size[axis].into()).contains(&seen.centre[axis]);
        (is_inside(0) && is_inside(1)).then_some(seen)
    }

    /// A box of this view in the photo's pixels.
    pub fn restore(self, outline: Outline) -> Outline {
        outline.scaled(self.factors().map(f64::recip)).moved(self.corner.map(f64::from))
    }

    /// Whether a box of the photo reaches an edge of this view beyond which the photo goes on.
    pub fn cuts(self, outline: Outline, photo: [u32; 2]) -> bool {
        const MARGIN: f64 = 2.0;
        let hull = outline.hull();
        (0..2).any(|axis| {
            let (start, end) = (self.corner[axis], self.corner[axis] + self.extent[axis]);
            start > 0 && hull[axis] < f64::from(start) + MARGIN
                || end < photo[axis] && hull[axis + 2] > f64::from(end) - MARGIN
        })
    }

    fn factors(self) -> [f64; 2] {
        [0, 1].map(|axis| f64::from(self.size[axis]) / f64::from(self.extent[axis]))
    }
}

//! Where a photo lies in a model's input. Pairs are x then y, in pixels.

use anyhow::{Result, ensure};
use image::{Rgb, RgbImage, imageops};

/// The grey that YOLO models are trained to see around a photo.
const BORDER: Rgb<u8> = Rgb([114; 3]);
/// So that a false size in a model cannot take all memory.
const MAX_PIXELS: u64 = 1 << 26;

/// The largest size within `bounds` that has the proportions of `photo`.
pub fn fitted(photo: [u32; 2], bounds: [u32; 2]) -> [u32; 2] {
    let [across, down] = [0, 1].map(|axis| f64::from(bounds[axis]) / f64::from(photo[axis]));
    photo.map(|side| (f64::from(side) * across.min(down)).round_ties_even().max(1.0) as u32)
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub photo: [u32; 2],
    /// The photo's size in the input.
    pub resized: [u32; 2],
    pub input: [u32; 2],
}

impl Frame {
    /// Puts the resized photo in the middle of the input.
    pub fn new(photo: [u32; 2], resized: [u32; 2], input: [u32; 2]) -> Result<Self> {
        let [width, height] = input;
        ensure!(
            (1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))),
            "the input would have {width}x{height} pixels, but may have from 1 to {MAX_PIXELS}"
        );
        Ok(Self { photo, resized, input })
    }

    /// The model's input. It samples as OpenCV's bilinear resize does, with no smoothing.
    pub fn picture(&self, photo: &RgbImage) -> RgbImage {
        let source = |index: u32, from: u32, to: u32| {
            let position = (f64::from(index) + 0.5) * f64::from(from) / f64::from(to) - 0.5;
            position.clamp(0.0, f64::from(from - 1)) as f32
        };
        let ([width, height], [left, top]) = (self.resized, self.corner());
        let resized = RgbImage::from_fn(width, height, |x, y| {
            let (x, y) = (source(x, photo.width(), width), source(y, photo.height(), height));
            imageops::interpolate_bilinear(photo, x, y).unwrap_or(BORDER)
        });
        let mut picture = RgbImage::from_pixel(self.input[0], self.input[1], BORDER);
        imageops::replace(&mut picture, &resized, left.into(), top.into());
        picture
    }

    /// Where a point of the input is in the photo.
    pub fn in_photo(&self, point: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| (point[axis] - self.corner()[axis] as f32) * self.scale()[axis])
    }

    /// The photo's top left corner in the input.
    pub fn corner(&self) -> [u32; 2] {
        [0, 1].map(|axis| self.input[axis].saturating_sub(self.resized[axis]) / 2)
    }

    /// The photo's pixels for each of the input's.
    pub fn scale(&self) -> [f32; 2] {
        [0, 1].map(|axis| self.photo[axis] as f32 / self.resized[axis] as f32)
    }
}

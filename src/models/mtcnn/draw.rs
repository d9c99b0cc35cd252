//! Faces on their photo.

use image::{RgbImage, imageops};

use super::Face;
use crate::Result;
use crate::vision::{Canvas, Photo};

impl Face {
    /// `photo` with the box and the landmarks of each of `faces`.
    pub fn draw(faces: &[Self], photo: &Photo) -> Result<Photo> {
        let mut picture: RgbImage = photo.clone().into_image();
        for (index, face) in faces.iter().enumerate() {
            // A canvas's lines suit its size, and those of a large photo would hide a small face.
            let [x1, y1, x2, y2] = face.bounds;
            let size = (x2 - x1).max(y2 - y1);
            let [left, top] = [x1, y1].map(|edge| (edge - 3.0 * size) as u32);
            let side = (7.0 * size) as u32;
            let around = imageops::crop_imm(&picture, left, top, side, side).to_image();
            if around.is_empty() {
                continue;
            }
            let mut canvas = Canvas::new(&Photo::from_image(around)?)?;
            let moved = |[x, y]: [f32; 2]| [x - left as f32, y - top as f32];
            let ([x1, y1], [x2, y2]) = (moved([x1, y1]), moved([x2, y2]));
            canvas.rectangle([x1, y1, x2, y2], Canvas::color(index));
            face.landmarks.iter().for_each(|&point| canvas.dot(moved(point), Canvas::color(index)));
            imageops::replace(&mut picture, &canvas.finish().into_image(), left.into(), top.into());
        }
        Photo::from_image(picture)
    }
}

//! Faces as text, as JSON and as pictures.

use std::path::Path;

use anyhow::Result;
use image::{RgbImage, imageops};
use inbounds::vision::{Canvas, Photo};
use serde_json::json;

use crate::cascade::Face;
use crate::common::photo::{from_image, to_image};

pub fn text(photo: &Path, faces: &[Face]) -> String {
    let plural = if faces.len() == 1 { "" } else { "s" };
    let mut lines = vec![format!("{}: {} face{plural}", photo.display(), faces.len())];
    lines.extend(faces.iter().map(|Face { corners: [x1, y1, x2, y2], score, .. }| {
        format!("  {x1:.0},{y1:.0},{x2:.0},{y2:.0}  {score:.3}")
    }));
    lines.join("\n")
}

pub fn json(photo: &Path, faces: &[Face]) -> String {
    let rounded = |value: f32, steps: f64| (f64::from(value) * steps).round() / steps;
    let pixels = |value| rounded(value, 100.0);
    let face = |face: &Face| {
        let landmarks = face.landmarks.map(|point| point.map(pixels));
        let score = rounded(face.score, 1e6);
        json!({ "box": face.corners.map(pixels), "score": score, "landmarks": landmarks })
    };
    let faces: Vec<_> = faces.iter().map(face).collect();
    // A JSON object would sort its keys, and the photo reads best at the start of the line.
    format!(r#"{{"photo":{},"faces":{}}}"#, json!(photo.to_string_lossy()), json!(faces))
}

pub fn picture(mut photo: RgbImage, faces: &[Face]) -> Result<Photo> {
    for (index, face) in faces.iter().enumerate() {
        // A canvas's lines suit its size, and those of a large photo would hide a small face.
        let [x1, y1, x2, y2] = face.corners;
        let size = (x2 - x1).max(y2 - y1);
        let [left, top] = [x1, y1].map(|edge| (edge - 3.0 * size) as u32);
        let side = (7.0 * size) as u32;
        let around = imageops::crop_imm(&photo, left, top, side, side).to_image();
        if around.is_empty() {
            continue;
        }
        let mut canvas = Canvas::new(&from_image(around)?)?;
        let moved = |[x, y]: [f32; 2]| [x - left as f32, y - top as f32];
        let ([x1, y1], [x2, y2]) = (moved([x1, y1]), moved([x2, y2]));
        canvas.rectangle([x1, y1, x2, y2], Canvas::colour(index));
        face.landmarks.iter().for_each(|&point| canvas.dot(moved(point), Canvas::colour(index)));
        imageops::replace(&mut photo, &to_image(canvas.finish()), left.into(), top.into());
    }
    from_image(photo)
}

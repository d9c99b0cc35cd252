//! Faces as text, as JSON and as pictures.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use image::{RgbImage, imageops};
use serde_json::json;

use crate::cascade::Face;
use crate::common::draw::{self, Canvas};
use crate::common::output::PictureFile;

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

pub fn picture(mut photo: RgbImage, faces: &[Face]) -> RgbImage {
    for (index, face) in faces.iter().enumerate() {
        // A canvas's lines suit its size, and those of a large photo would hide a small face.
        let [x1, y1, x2, y2] = face.corners;
        let size = (x2 - x1).max(y2 - y1);
        let [left, top] = [x1, y1].map(|edge| (edge - 3.0 * size) as u32);
        let side = (7.0 * size) as u32;
        let mut canvas = Canvas::new(imageops::crop_imm(&photo, left, top, side, side).to_image());
        let moved = |[x, y]: [f32; 2]| [x - left as f32, y - top as f32];
        let ([x1, y1], [x2, y2]) = (moved([x1, y1]), moved([x2, y2]));
        canvas.outline([x1, y1, x2, y2], draw::colour(index));
        face.landmarks.iter().for_each(|&point| canvas.dot(moved(point), draw::colour(index)));
        imageops::replace(&mut photo, &canvas.finish(), left.into(), top.into());
    }
    photo
}

/// A file in `folder` for each photo: `NAME.faces.png`, or `NAME-2.faces.png` and so on where
/// that is another photo's, or is itself one of the photos.
pub fn picture_files(folder: &Path, photos: &[PathBuf]) -> Result<Vec<PictureFile>> {
    let made = std::fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
    let real = made.with_context(|| format!("cannot make the folder {}", folder.display()))?;
    // Links are followed, and case is ignored as some file systems do.
    let identity = |path: &Path| {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path));
        path.unwrap_or_default().to_string_lossy().to_lowercase()
    };
    let mut taken: HashSet<_> = photos.iter().map(|photo| identity(photo)).collect();
    let file = |photo: &PathBuf| {
        let mut number = 1;
        loop {
            let mut name = photo.file_stem().unwrap_or_default().to_owned();
            name.push(if number == 1 { String::new() } else { format!("-{number}") });
            name.push(".faces.png");
            if taken.insert(identity(&real.join(&name))) {
                return PictureFile::new(&folder.join(name), &[photo]);
            }
            number += 1;
        }
    };
    photos.iter().map(file).collect()
}

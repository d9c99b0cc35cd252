//! Label maps as pictures and as text.

use std::path::Path;

use anyhow::Result;
use image::{Rgb, RgbImage, imageops};
use inbounds::vision::{Canvas, Photo};
use serde_json::{Value, json};

use super::data::areas;
use super::mask::{LabelMap, voc_colour};
use crate::common::photo::from_image;

/// A photo is enlarged or shrunk by a whole factor, to a longer side within these.
const PANEL_SIDES: [u32; 2] = [192, 1024];
const GAP: u32 = 4;
const CAPTION: u32 = 20;

/// The photo, the truth and the prediction, side by side.
pub fn side_by_side(photo: &RgbImage, truth: &LabelMap, predicted: &LabelMap) -> Result<Photo> {
    let longer = photo.width().max(photo.height());
    let (zoom, step) = (PANEL_SIDES[0].div_ceil(longer), longer.div_ceil(PANEL_SIDES[1]));
    let [width, height] = [photo.width(), photo.height()].map(|side| (side * zoom).div_ceil(step));
    let panel = |colour: &dyn Fn(u32, u32) -> Rgb<u8>| {
        RgbImage::from_fn(width, height, |x, y| colour(x * step / zoom, y * step / zoom))
    };
    let palette: Vec<_> = (0..=255).map(voc_colour).collect();
    let painted = |map: &LabelMap| panel(&|x, y| Rgb(palette[usize::from(map[(x, y)][0])]));
    let panels = [panel(&|x, y| photo[(x, y)]), painted(truth), painted(predicted)];

    // A narrow photo still leaves room for the captions.
    let pitch = width.max(4 * CAPTION) + GAP;
    let mut sheet = RgbImage::from_pixel(3 * pitch - GAP, CAPTION + height, Rgb([255; 3]));
    for (index, panel) in (0..).zip(&panels) {
        imageops::replace(&mut sheet, panel, i64::from(index * pitch), CAPTION.into());
    }
    let mut canvas = Canvas::new(&from_image(sheet)?)?;
    for (index, caption) in (0..).zip(["photo", "truth", "prediction"]) {
        canvas.text([(index * pitch) as f32, 0.0], 0.0, caption);
    }
    Ok(canvas.finish())
}

/// One line with the share of each label, and the `file` that the map went to.
pub fn text(photo: &Path, map: &LabelMap, file: Option<&Path>) -> String {
    let share = |(label, area): (u8, usize)| {
        format!("label {label} {:.1}%", 100.0 * area as f64 / map.len() as f64)
    };
    let shares: Vec<_> = areas(map).into_iter().map(share).collect();
    let file = file.map_or(String::new(), |file| format!(", in {file:?}"));
    format!("{photo:?}: {}{file}", shares.join(", "))
}

pub fn json(photo: &Path, map: &LabelMap, file: Option<&Path>) -> Value {
    let area = |(label, pixels)| json!({ "label": label, "pixels": pixels });
    json!({
        "photo": photo.to_string_lossy(),
        "width": map.width(),
        "height": map.height(),
        "labels": areas(map).into_iter().map(area).collect::<Vec<_>>(),
        "label_map": file.map(Path::to_string_lossy),
    })
}

//! Detections as text, as JSON and as pictures.

use std::path::Path;

use anyhow::Result;
use image::RgbImage;
use image::imageops::{self, FilterType};
use inbounds::detection::BoxFormat;
use inbounds::vision::{Canvas, Photo};
use serde::Serialize;

use super::boxes;
use super::network::Found;
use crate::common::photo::from_image;

/// Text and pictures leave out what scores less. JSON has everything.
const SHOWN_SCORE: f32 = 0.5;

fn shown(found: &[Found]) -> Vec<&Found> {
    found.iter().filter(|found| found.score >= SHOWN_SCORE).collect()
}

/// A name with its control characters escaped, so that it cannot drive a terminal.
pub fn printable(name: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    name.chars().map(escape).collect()
}

pub fn text(photo: &Path, found: &[Found], format: BoxFormat) -> String {
    let found = shown(found);
    let plural = if found.len() == 1 { "" } else { "s" };
    let mut lines =
        vec![format!("{}: {} object{plural}", printable(&photo.to_string_lossy()), found.len())];
    for Found { class, outline, score } in found {
        let row: Vec<_> =
            boxes::row(*outline, format).iter().map(|value| format!("{value:.0}")).collect();
        lines.push(format!("  {:<24} {score:.3}  {}", row.join(","), printable(class)));
    }
    lines.join("\n")
}

pub fn json(photo: &Path, found: &[Found], format: BoxFormat) -> serde_json::Result<String> {
    #[derive(Serialize)]
    struct Line<'a> {
        photo: &'a str,
        detections: Vec<Detection<'a>>,
    }
    #[derive(Serialize)]
    struct Detection<'a> {
        r#box: Vec<f64>,
        class: &'a str,
        score: f32,
    }
    let rounded = |value: f64| (value * 1000.0).round() / 1000.0 + 0.0;
    let detections = found.iter().map(|Found { class, outline, score }| Detection {
        r#box: boxes::row(*outline, format).into_iter().map(rounded).collect(),
        class,
        score: *score,
    });
    serde_json::to_string(&Line {
        photo: &photo.to_string_lossy(),
        detections: detections.collect(),
    })
}

/// The photo with its detections, enlarged `zoom` times.
pub fn picture(photo: RgbImage, found: &[Found], classes: &[String], zoom: u32) -> Result<Photo> {
    let (width, height) = (zoom * photo.width(), zoom * photo.height());
    let photo =
        if zoom > 1 { imageops::resize(&photo, width, height, FilterType::Nearest) } else { photo };
    let (mut canvas, found) = (Canvas::new(&from_image(photo)?)?, shown(found));
    for Found { class, outline, score } in &found {
        let corners =
            outline.scaled([zoom.into(); 2]).corners().map(|point| point.map(|value| value as f32));
        let colour = Canvas::colour(classes.iter().position(|other| other == class).unwrap_or(0));
        canvas.polygon(&corners, colour);
        let hull = outline.hull().map(|edge| edge as f32 * zoom as f32);
        canvas.label(hull, &format!("{class} {score:.2}"), colour);
    }
    Ok(canvas.finish())
}

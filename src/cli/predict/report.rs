//! A prediction as text, as JSON and as CSV.

use std::path::Path;

use crate::files::printable;
use crate::vision::{Object, Prediction};
use anyhow::Result;
use serde::Serialize;

#[derive(Clone, Copy)]
pub enum Format {
    Text,
    Json,
    Csv { is_oriented: bool },
}

#[derive(Serialize)]
struct Line<'a> {
    photo: &'a str,
    detections: Vec<Detection<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_map: Option<Range>,
}

#[derive(Serialize)]
struct Detection<'a> {
    r#box: Vec<f64>,
    class: &'a str,
    score: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    mask: Option<RunLengths>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    keypoints: Vec<[f64; 3]>,
}

#[derive(Serialize)]
struct RunLengths {
    size: [usize; 2],
    counts: String,
}

#[derive(Serialize)]
struct Range {
    min: f32,
    max: f32,
}

impl Format {
    pub fn header(self) -> Option<String> {
        let Self::Csv { is_oriented } = self else { return None };
        let edges = if is_oriented { "cx,cy,width,height,degrees" } else { "x1,y1,x2,y2" };
        Some(format!("photo,class,score,{edges}"))
    }

    pub fn lines(self, photo: &Path, found: &Prediction) -> Result<Vec<String>> {
        let (photo, objects) = (&*photo.to_string_lossy(), found.objects().iter());
        let map = found.value_map().map(|map| map.range()).map(|[min, max]| Range { min, max });
        match self {
            Self::Text => {
                let title = match map {
                    Some(Range { min, max }) => format!("{photo}: a map from {min} to {max}"),
                    None => format!("{photo}: {} found", objects.len()),
                };
                Ok([title].into_iter().chain(objects.map(|object| format!("  {object}"))).collect())
            }
            Self::Json => {
                let detections = objects.map(detection).collect();
                Ok(vec![serde_json::to_string(&Line { photo, detections, value_map: map })?])
            }
            Self::Csv { .. } => objects.map(|object| row(photo, object)).collect(),
        }
    }
}

fn rounded(value: f32) -> f64 {
    (f64::from(value) * 1000.0).round() / 1000.0 + 0.0
}

fn edges(object: &Object) -> Vec<f64> {
    let edges = object.oriented_box().map_or(object.bounds().into(), Vec::from);
    edges.into_iter().map(rounded).collect()
}

fn detection(object: &Object) -> Detection<'_> {
    Detection {
        r#box: edges(object),
        class: object.name(),
        score: object.score(),
        mask: object.mask().map(|mask| RunLengths { size: mask.size(), counts: mask.to_rle() }),
        keypoints: object.keypoints().iter().map(|point| point.map(rounded)).collect(),
    }
}

fn row(photo: &str, object: &Object) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.serialize((as_text(photo), as_text(object.name()), object.score(), edges(object)))?;
    Ok(String::from_utf8(writer.into_inner()?)?.trim_end().into())
}

/// A spreadsheet would run what starts like a formula, but takes it for text after an apostrophe.
fn as_text(name: &str) -> String {
    let name = printable(name);
    let is_formula = name.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{name}") } else { name }
}

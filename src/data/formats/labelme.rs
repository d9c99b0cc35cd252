//! LabelMe's JSON file for each photo.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{Entry, Label, Shape, class_name};
use crate::data::outline::{self, Point, turn};
use crate::data::text::{self, LARGEST_COORDINATE};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    shapes: Vec<Drawn>,
    image_width: Option<Value>,
    image_height: Option<Value>,
}

#[derive(Deserialize)]
struct Drawn {
    label: String,
    points: Vec<Point>,
    shape_type: Option<String>,
    difficult: Option<bool>,
}

pub fn parse(text: &str) -> Result<Entry> {
    let File { shapes, image_width, image_height } = serde_json::from_str(text)?;
    let size =
        image_width.and_then(|side| side.as_f64()).zip(image_height.and_then(|side| side.as_f64()));
    let labels = shapes
        .into_iter()
        .zip(1..)
        .map(|(drawn, number)| label(drawn).with_context(|| format!("shape {number}")));
    Ok(Entry {
        size: size.map(Into::into),
        labels: labels.collect::<Result<_>>()?,
        ..Entry::default()
    })
}

fn label(Drawn { label, points, shape_type, difficult }: Drawn) -> Result<Label> {
    ensure!(
        points.as_flattened().iter().all(|at| at.abs() <= LARGEST_COORDINATE),
        "a point is past 10⁷"
    );
    let class = class_name(&label)?;
    let kind = shape_type.map_or("polygon".into(), |kind| kind.trim().to_lowercase());
    let label = match (kind.as_str(), &points[..]) {
        // It keeps the corners in the order in which they were drawn, so that is no oddity.
        ("rectangle" | "mask", _) => Label::of_box(class, outline::hull(&points)),
        ("circle", &[[x, y], [u, v]]) => {
            let rim = (0..64)
                .map(|step| turn([(u - x).hypot(v - y), 0.0], f64::from(step) * 360.0 / 64.0));
            Label::of_points(class, Shape::Polygon, rim.map(|[u, v]| [x + u, y + v]).collect())
        }
        ("rotation" | "oriented_rectangle", _) => Label::of_points(class, Shape::Oriented, points),
        ("polygon", [_, _, _, ..]) => Label::of_points(class, Shape::Polygon, points),
        ("polygon" | "point" | "points" | "line" | "linestrip", _) => {
            Label::of_box(class, [0.0; 4])
        }
        _ => bail!(
            "{:?} with {} points is no shape that is read",
            text::excerpt(&kind),
            points.len()
        ),
    };
    Ok(Label { is_difficult: difficult == Some(true), ..label })
}

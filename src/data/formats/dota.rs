//! DOTA's labels: a line for each object, with four corners, a class and a `difficult` flag.

use anyhow::{Context, Result, bail};

use super::{Entry, Label, Shape, class_name};
use crate::data::text::{self, number};

pub fn fits(start: &str) -> bool {
    rows(start).next().is_some_and(|(row, _)| label(row).is_ok())
}

pub fn is_blank(start: &str) -> bool {
    rows(start).next().is_none()
}

pub fn parse(text: &str) -> Result<Entry> {
    let labels = rows(text).map(|(row, line)| label(row).with_context(|| format!("line {line}")));
    Ok(Entry { labels: labels.collect::<Result<_>>()?, ..Entry::default() })
}

/// Without headers, such as `imagesource:GoogleEarth` and `gsd:null`.
fn rows(text: &str) -> impl Iterator<Item = (&str, usize)> {
    text::lines(text)
        .filter(|(line, _)| !(line.starts_with(char::is_alphabetic) && line.contains(':')))
}

fn label(text: &str) -> Result<Label> {
    let mut fields: Vec<_> = text.split_whitespace().collect();
    if fields.len() < 9 {
        fields = text.split(',').map(str::trim).filter(|field| !field.is_empty()).collect();
    }
    let (corners, class, is_difficult) = match fields.split_at_checked(8) {
        Some((corners, [class @ .., flag])) if !class.is_empty() && number(flag).is_ok() => {
            (corners, class, number(flag)? != 0.0)
        }
        Some((corners, class @ [_, ..])) => (corners, class, false),
        _ => bail!("{:?} is not `x1 y1 x2 y2 x3 y3 x4 y4 class difficult`", text::excerpt(text)),
    };
    let coordinate = |field: &str| number(field.trim_end_matches(','));
    let points = corners.chunks(2).map(|point| Ok([coordinate(point[0])?, coordinate(point[1])?]));
    let points = points.collect::<Result<Vec<_>>>()?;
    let class = class.join(" ").trim_end_matches(',').to_owned();
    if points.as_flattened().iter().all(|value| value.abs() <= 1.5) && number(&class).is_ok() {
        bail!("{text:?} looks like YOLO's format; DOTA's has corners in pixels, and then a class");
    }
    Ok(Label { is_difficult, ..Label::of_points(class_name(&class)?, Shape::Oriented, points) })
}

//! DOTA's labels: a line for each object, with four corners, a class and a `difficult` flag.

use anyhow::{Context, Result, bail};

use super::{Annotation, Label, number};
use crate::detection::outline::Outline;

pub fn parse(text: &str) -> Result<Annotation> {
    let lines = text.lines().map(str::trim).zip(1..).filter(|(text, _)| !is_header(text));
    let labels =
        lines.map(|(text, line)| label(text, line).with_context(|| format!("line {line}")));
    Ok(Annotation { size: None, labels: labels.collect::<Result<_>>()? })
}

/// Such as `imagesource:GoogleEarth` and `gsd:null`; also blank lines and comments.
fn is_header(line: &str) -> bool {
    let is_keyed = line.starts_with(char::is_alphabetic) && line.contains(':');
    is_keyed || line.is_empty() || line.starts_with('#')
}

fn label(text: &str, line: usize) -> Result<Label> {
    let mut fields: Vec<_> = text.split_whitespace().collect();
    if fields.len() < 9 {
        fields = text.split(',').map(str::trim).filter(|field| !field.is_empty()).collect();
    }
    let (corners, class, difficult) = match fields.split_at_checked(8) {
        Some((corners, [class @ .., flag])) if !class.is_empty() && number(flag).is_ok() => {
            (corners, class, number(flag)? != 0.0)
        }
        Some((corners, class @ [_, ..])) => (corners, class, false),
        _ => bail!("{text:?} is not `x1 y1 x2 y2 x3 y3 x4 y4 class difficult`"),
    };
    let coordinate = |field: &str| number(field.trim_end_matches(','));
    let points = corners.chunks(2).map(|point| Ok([coordinate(point[0])?, coordinate(point[1])?]));
    let points = points.collect::<Result<Vec<_>>>()?;
    let class = class.join(" ").trim_end_matches(',').to_owned();
    if points.as_flattened().iter().all(|value| value.abs() <= 1.5) && number(&class).is_ok() {
        bail!("{text:?} looks like YOLO's format; DOTA's has corners in pixels, and then a class");
    }
    Ok(Label { class, outline: Outline::around(&points), difficult, line })
}

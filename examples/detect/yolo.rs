//! From the output of YOLO11 or YOLO26 to objects, in the coordinates of the model's input.

use inbounds::ops::{self, AngleDirection, AngleUnit, Angles, Nms, NmsRotated, RotatedOverlap};
use inbounds::{Result, Tensor};

use super::metadata::Metadata;
use super::object::{Object, Region};

const ANGLES: Angles = Angles::new(AngleUnit::Radians, AngleDirection::Clockwise);

/// Which boxes to keep. The defaults are those of ultralytics, but for `gaussian`.
#[derive(clap::Args)]
pub struct Filter {
    /// Keep boxes that score above this
    #[arg(long, value_name = "SCORE", default_value_t = 0.25, value_parser = fraction)]
    pub min_score: f32,
    /// In NMS, drop a box that overlaps a better one of its class by more than this
    #[arg(long, value_name = "OVERLAP", default_value_t = 0.7, value_parser = fraction)]
    pub iou: f32,
    /// Keep at most this many boxes
    #[arg(long, value_name = "N", default_value_t = 300)]
    pub max_boxes: usize,
    /// In NMS, compare oriented boxes as ultralytics does: as Gaussians, not by their exact overlap
    #[arg(long)]
    pub gaussian: bool,
}

fn fraction(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|value| (0.0..=1.0).contains(value)).ok_or("it must be from 0 to 1")
}

/// The objects in the batch's first image, by falling score, or `None` if `output` is not YOLO's.
/// Of a model that also finds masks or key points, this gives the boxes.
pub fn decode(output: &Tensor, model: &Metadata, filter: &Filter) -> Result<Option<Vec<Object>>> {
    let &[(1..), rows, columns] = output.shape() else { return Ok(None) };
    let output = ops::slice(output, 0, 0..1)?.reshape([rows, columns])?;
    let (task, named) = (model.task.as_deref(), model.names.len());
    let has_rows = |others: usize| rows > others && (named == 0 || rows == others + named);
    let found = match task {
        // Its output has the same shape, but other coordinates.
        _ if model.head.starts_with("RTDETR") => None,
        _ if columns == 6 || columns == 7 || model.is_end_to_end && columns > 7 => {
            let oriented = columns == 7 && matches!(task, None | Some("obb"));
            from_table(&output.to_vec()?, columns, oriented, filter)
        }
        Some("obb") if has_rows(5) => from_anchors(&output, rows - 5, true, filter)?,
        Some("detect") if has_rows(4) => from_anchors(&output, rows - 4, false, filter)?,
        Some("segment" | "pose") if named > 0 && rows > 4 + named => {
            from_anchors(&output, named, false, filter)?
        }
        None if rows < columns && has_rows(4) => from_anchors(&output, rows - 4, false, filter)?,
        None if rows < columns && has_rows(5) => from_anchors(&output, rows - 5, true, filter)?,
        _ => None,
    };
    Ok(found.map(|objects| objects.into_iter().take(filter.max_boxes).collect()))
}

/// A finished list. A row is x1, y1, x2, y2, score, class, or cx, cy, w, h, score, class, angle.
fn from_table(
    table: &[f32],
    columns: usize,
    oriented: bool,
    filter: &Filter,
) -> Option<Vec<Object>> {
    let mut objects = Vec::new();
    for row in table.chunks(columns) {
        let &[a, b, c, d, score, class] = row.first_chunk()?;
        if !is_score(score) || class < 0.0 || class.fract() > 0.0 {
            return None;
        }
        let region = match oriented {
            true => Region::oriented([a, b, c, d, row[6]]),
            false => Region::Upright([a, b, c, d]),
        };
        if score > filter.min_score && row.iter().all(|value| value.is_finite()) {
            objects.push(Object { class: class as usize, score, region });
        }
    }
    objects.sort_by(|a, b| b.score.total_cmp(&a.score));
    Some(objects)
}

/// A raw output. Each anchor has a column: cx, cy, w, h, a score for each class, and any angle.
fn from_anchors(
    output: &Tensor,
    classes: usize,
    oriented: bool,
    filter: &Filter,
) -> Result<Option<Vec<Object>>> {
    let best = ops::max(&ops::slice(output, 0, 4..4 + classes)?, [0])?;
    let all_scores = best.to_vec::<f32>()?;
    if !all_scores.iter().copied().all(is_score) {
        return Ok(None);
    }
    let passed = (0..).zip(all_scores).filter(|&(_, score)| score > filter.min_score);
    let (anchors, scores): (Vec<i32>, Vec<f32>) = passed.unzip();
    let anchors = Tensor::from_slice(output.gpu(), [anchors.len()], &anchors)?;

    let candidates = ops::permute(&ops::gather(output, 1, &anchors)?, [1, 0])?;
    let part = |columns| ops::slice(&candidates, 1, columns);
    let (labels, best) =
        (ops::argmax(&part(4..4 + classes)?, 1)?, ops::gather(&best, 0, &anchors)?);
    let (boxes, kept);
    if oriented {
        boxes = ops::concat([part(0..4)?, part(4 + classes..5 + classes)?], 1)?;
        let mut options = NmsRotated::new(filter.iou, ANGLES).classes(&labels);
        if filter.gaussian {
            options = options.overlap(RotatedOverlap::Gaussian).fast(true);
        }
        kept = ops::nms_rotated(&boxes, &best, options)?;
    } else {
        let (centres, halves) = (part(0..2)?, ops::mul(&part(2..4)?, 0.5)?);
        boxes = ops::concat([ops::sub(&centres, &halves)?, ops::add(&centres, &halves)?], 1)?;
        kept = ops::nms(&boxes, &best, Nms::new(filter.iou).classes(&labels))?;
    }

    let (boxes, labels) = (boxes.to_vec::<f32>()?, labels.to_vec::<i32>()?);
    let object = |index: usize| {
        let region = match oriented {
            true => Region::oriented(boxes.as_chunks().0[index]),
            false => Region::Upright(boxes.as_chunks().0[index]),
        };
        Object { class: labels[index] as usize, score: scores[index], region }
    };
    Ok(Some(kept.to_vec::<i32>()?.into_iter().map(|index| object(index as usize)).collect()))
}

/// Other values tell that the output means something else.
fn is_score(value: f32) -> bool {
    (-0.001..=1.001).contains(&value) || value.is_nan()
}

//! One output that holds boxes, scores, and any angles, mask coefficients or keypoints.

mod decode;

use super::image::extremes;
use super::maps::Grid;
use super::{Decoder, Evidence, Head, Output};
use crate::vision::Form;
use crate::vision::options::bad_option;
use crate::{Result, Tensor, ops};

const ULTRALYTICS: [Form; 4] =
    [Form::Yolo, Form::YoloOriented, Form::YoloMasks, Form::YoloKeypoints];
const STRIDES: [&[usize]; 3] = [&[8, 16, 32], &[8, 16, 32, 64], &[4, 8, 16, 32]];

/// A box of e¹² cells is absurd, and so is a model whose boxes are all under 12 pixels.
const LARGEST_LOGARITHM: f32 = 12.0;
const KEYPOINTS: &str = "how many keypoints an object has; say so with `--keypoints COUNTx3` or `COUNTx2`, or `PredictorOptions::keypoints`";
/// COCO's person.
const USUAL_KEYPOINTS: [usize; 2] = [17, 3];

pub struct Yolo {
    output: usize,
    layout: Layout,
    /// What follows the scores.
    extra: Extra,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// A column for each anchor: cx, cy, w, h, and a score for each class.
    Columns { classes: usize },
    /// A row for each anchor or query: cx, cy, w, h, any objectness, and a score for each class.
    Rows { classes: usize, has_objectness: bool },
    /// A row for each object: a box, its score and its class.
    Table,
}

#[derive(Clone, Copy, PartialEq)]
enum Extra {
    None,
    Angle,
    Masks { prototypes: usize, count: usize },
    Keypoints { count: usize, numbers: usize },
}

impl Extra {
    fn len(self) -> usize {
        match self {
            Self::None => 0,
            Self::Angle => 1,
            Self::Masks { count, .. } => count,
            Self::Keypoints { count, numbers } => count * numbers,
        }
    }
}

/// The strides at which an input of this size has so many cells.
fn strides(input: [usize; 2], cells: usize) -> Option<&'static [usize]> {
    let at = |&stride: &usize| input[0].div_ceil(stride) * input[1].div_ceil(stride);
    STRIDES.into_iter().find(|strides| strides.iter().map(at).sum::<usize>() == cells)
}

pub fn read(evidence: &Evidence<'_>) -> Result<Option<Head>> {
    let is_candidate = |(_, output): &(usize, &Output)| {
        matches!(output.shape[..], [(1..), _, _])
            && (evidence.options.form.is_some() || Grid::of(output, evidence).is_none())
    };
    let found = |(at, output): (usize, &Output)| {
        of_output(evidence, at, [output.shape[1], output.shape[2]]).transpose()
    };
    evidence.floats().filter(is_candidate).find_map(found).transpose()
}

/// The form that the user or the metadata names.
fn stated(evidence: &Evidence<'_>) -> Option<Form> {
    let metadata = evidence.metadata;
    evidence.options.form.or(match metadata.task.as_deref() {
        _ if evidence.options.keypoints.is_some() => Some(Form::YoloKeypoints),
        _ if metadata.head.starts_with("RTDETR") => Some(Form::RtDetr),
        Some("detect") => Some(Form::Yolo),
        Some("obb") => Some(Form::YoloOriented),
        Some("segment") => Some(Form::YoloMasks),
        Some("pose") => Some(Form::YoloKeypoints),
        _ => None,
    })
}

fn of_output(
    evidence: &Evidence<'_>,
    output: usize,
    [rows, columns]: [usize; 2],
) -> Result<Option<Head>> {
    let Evidence { metadata, input, .. } = *evidence;
    let (stated, named) = (stated(evidence), metadata.names.len());
    // Any output of rank 4 holds prototypes. A raw level of anchors has a fifth axis.
    let masks = evidence.floats().find_map(|(prototypes, other)| match other.shape[..] {
        [_, count @ (1..), (1..), (1..)] => Some(Extra::Masks { prototypes, count }),
        _ => None,
    });
    let coefficients = masks.map_or(0, Extra::len);
    let is_anchors = |count: usize| strides(input, count).is_some();
    let is_table = |others: usize| columns == 6 + others && !is_anchors(columns);
    let is_queries = named > 0
        && columns == 4 + named
        && !metadata.is_end_to_end
        && metadata.head.is_empty()
        && columns != 6
        && rows != 4 + named
        && !is_anchors(rows);
    let form = match stated {
        // Older exports of ultralytics' RT-DETR do not name their head.
        Some(Form::Yolo) if is_queries && evidence.options.form.is_none() => Form::RtDetr,
        Some(form) => form,
        None if columns > 5 + coefficients && is_anchors(rows) && !is_anchors(columns) => {
            of_rows(evidence, output)?
        }
        None if columns > 5 + coefficients && rows % 3 == 0 && is_anchors(rows / 3) => Form::YoloV5,
        None if masks.is_some()
            && (is_table(coefficients) || rows < columns && rows > 4 + coefficients) =>
        {
            Form::YoloMasks
        }
        None if is_table(0) => Form::Yolo,
        None if is_table(1) => Form::YoloOriented,
        None if named > 0 && rows == named + 5 => Form::YoloOriented,
        None if rows < columns || is_anchors(columns) || metadata.is_end_to_end => Form::Yolo,
        None if columns > 7 && evidence.outputs.len() == 1 => {
            return Err(evidence.ambiguous(&[Form::YoloKeypoints, Form::RtDetr, Form::YoloV5]));
        }
        None => return Ok(None),
    };

    let plain_rows =
        (Layout::Rows { classes: columns.saturating_sub(4), has_objectness: false }, Extra::None);
    let reading = match form {
        Form::Yolox | Form::YoloV5 => {
            let classes = columns.saturating_sub(5 + coefficients);
            Some((Layout::Rows { classes, has_objectness: true }, masks.unwrap_or(Extra::None)))
        }
        Form::RtDetr if columns == 6 => Some((Layout::Table, Extra::None)),
        Form::RtDetr => Some(plain_rows),
        // A transposed export.
        Form::Yolo if is_anchors(rows) && columns > 6 && !is_anchors(columns) => Some(plain_rows),
        _ if ULTRALYTICS.contains(&form) => ultralytics(evidence, form, [rows, columns], masks),
        _ => None,
    };
    if reading.is_none() && form == Form::YoloKeypoints {
        return Err(bad_option(format!(
            "the output {:?} does not tell {KEYPOINTS}",
            [rows, columns]
        )));
    }
    Ok(reading.and_then(|(layout, extra)| {
        let classes = match layout {
            Layout::Columns { classes } | Layout::Rows { classes, .. } => Some(classes),
            Layout::Table => None,
        };
        let decoder = Decoder::Yolo(Yolo { output, layout, extra });
        (classes != Some(0)).then_some(Head { form, batched: Some(output), classes, decoder })
    }))
}

/// The form of an output with a row for each anchor.
fn of_rows(evidence: &Evidence<'_>, output: usize) -> Result<Form> {
    let rows = evidence.values(output)?;
    let least_objectness = extremes(&ops::slice(&rows, 2, 4..5)?)?[0];
    match () {
        // YOLOv6 has the column, but no objectness.
        _ if least_objectness == 1.0 => Ok(Form::YoloV5),
        // The second is the shape for COCO's 80 classes.
        _ if are_offsets(&rows, 2)? || rows.shape()[2] == 85 => Ok(Form::Yolox),
        _ => Err(evidence.ambiguous(&[Form::Yolox, Form::YoloV5, Form::Yolo])),
    }
}

/// Whether the widths and heights along `axis` are logarithms of cells, and not pixels.
fn are_offsets(rows: &Tensor, axis: usize) -> Result<bool> {
    let most = extremes(&ops::slice(rows, axis, 2..4)?)?[1];
    Ok(most < LARGEST_LOGARITHM || most.is_nan())
}

fn ultralytics(
    evidence: &Evidence<'_>,
    form: Form,
    [rows, columns]: [usize; 2],
    masks: Option<Extra>,
) -> Option<(Layout, Extra)> {
    let Evidence { metadata, input, .. } = *evidence;
    let named = Some(metadata.names.len()).filter(|&count| count > 0);
    let is_table = match form {
        _ if columns < 6 => false,
        _ if metadata.is_end_to_end => true,
        _ if strides(input, columns).is_some() => false,
        Form::YoloOriented => columns == 7,
        Form::YoloMasks => columns == 6 + masks.map_or(0, Extra::len),
        Form::YoloKeypoints => metadata.task.is_none(),
        _ => columns == 6,
    };
    // What is left after the scores, if their number is known.
    let classes = named.or(evidence.options.names.as_ref().map(Vec::len));
    let rest = if is_table {
        Some(columns - 6)
    } else {
        classes.and_then(|classes| rows.checked_sub(4 + classes))
    };
    let extra = match form {
        Form::YoloOriented => Extra::Angle,
        Form::YoloMasks => masks.unwrap_or(Extra::None),
        Form::YoloKeypoints => {
            let scored = rest.filter(|rest| rest % 3 == 0).map(|rest| [rest / 3, 3]);
            match evidence
                .options
                .keypoints
                .or(metadata.keypoints)
                .or(scored)
                .unwrap_or(USUAL_KEYPOINTS)
            {
                [count @ (1..), numbers @ (2 | 3)] => Extra::Keypoints { count, numbers },
                _ => return None,
            }
        }
        _ => Extra::None,
    };
    if is_table {
        return (6 + extra.len() <= columns).then_some((Layout::Table, extra));
    }
    let classes = match (form, masks) {
        // Its prototypes were left out, so only its names tell where the scores end.
        (Form::YoloMasks, None) => named?,
        _ => rows.checked_sub(4 + extra.len())?,
    };
    let fits = evidence.options.form.is_some() || named.is_none_or(|named| named == classes);
    fits.then_some((Layout::Columns { classes }, extra))
}

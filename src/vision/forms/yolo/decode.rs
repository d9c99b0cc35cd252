//! From YOLO's output to objects: the threshold, NMS, and what follows the scores.

use super::{Extra, KEYPOINTS, Layout, Yolo, are_offsets, strides};
use crate::ops::{self, AngleDirection, AngleUnit, Angles, Nms, NmsRotated, RotatedOverlap};
use crate::vision::forms::Image;
use crate::vision::forms::image::{is_score, warn_of_nan};
use crate::vision::forms::masks::Planes;
use crate::vision::object::{corners_of, edges_of, hull};
use crate::vision::{Form, OP, Object};
use crate::{Error, Result, Tensor};

const ANGLES: Angles = Angles::new(AngleUnit::Radians, AngleDirection::Clockwise);
/// The masks that are on the device at a time.
const MASKS_AT_ONCE: usize = 128;

/// An object in the model's own terms.
struct Row {
    class: usize,
    score: f32,
    /// cx, cy, w, h, or in an upright YOLO's table x1, y1, x2, y2.
    numbers: [f32; 4],
    extra: Vec<f32>,
}

impl Yolo {
    pub fn decode(&self, image: &Image<'_>) -> Result<Vec<Object>> {
        let (sizes, output) = image.shaped::<2>(image.tensor(self.output)?)?;
        let rows = match self.layout {
            _ if output.is_empty() => Vec::new(),
            Layout::Table => self.of_table(image, &output.to_vec()?, sizes[1])?,
            Layout::Columns { classes } => self.of_anchors(image, &output, 1, classes, false)?,
            Layout::Rows { classes, has_objectness } => {
                self.of_anchors(image, &output, 0, classes, has_objectness)?
            }
        };
        let form = image.head.form;
        let are_fractions =
            rows.iter().flat_map(|row| row.numbers).all(|number| number.abs() < 1.1);
        if are_fractions && !rows.is_empty() && form != Form::RtDetr && image.options.form.is_none()
        {
            return Err(image.misread("their boxes are fractions of the input", &[Form::RtDetr]));
        }
        let mut thirds = rows.iter().flat_map(|row| row.extra.iter().skip(2).step_by(3));
        if matches!(self.extra, Extra::Keypoints { numbers: 3, .. })
            && !thirds.all(|&score| is_score(score))
        {
            let message =
                format!("keypoints' scores are not from 0 to 1, so it is unclear {KEYPOINTS}");
            return Err(Error::InvalidData { op: OP, message });
        }
        let objects = Vec::from_iter(rows.iter().map(|row| self.object(image, row)));
        match self.extra {
            Extra::Masks { prototypes, .. } => with_masks(image, objects, &rows, prototypes),
            _ => Ok(objects),
        }
    }

    fn object(&self, image: &Image<'_>, row: &Row) -> Object {
        let (view, &Row { class, score, numbers, ref extra }) = (&image.view, row);
        let edges = match self.layout {
            _ if image.head.form == Form::RtDetr => view.of_fractions(edges_of(numbers)),
            Layout::Table => numbers,
            _ => edges_of(numbers),
        };
        let mut object = Object::new(class, score, view.bounds(edges));
        match self.extra {
            Extra::Angle => {
                let [x, y, width, height] = numbers;
                let corners = corners_of([x, y, width, height, extra[0]]).map(|at| view.point(at));
                (object.corners, object.bounds) = (Some(corners), view.clip(hull(&corners)));
            }
            Extra::Keypoints { numbers, .. } => {
                let point = |at: &[f32]| view.keypoint([at[0], at[1]], *at.get(2).unwrap_or(&1.0));
                object.keypoints = extra.chunks(numbers).map(point).collect();
            }
            _ => {}
        }
        object
    }

    /// A finished list needs no NMS.
    fn of_table(&self, image: &Image<'_>, table: &[f32], columns: usize) -> Result<Vec<Row>> {
        let end = 6 + self.extra.len();
        if columns < end {
            return Err(image.changed());
        }
        let rows = Vec::from_iter(table.chunks(columns).map(|row| &row[..end]));
        if rows.iter().any(|row| !is_score(row[4]) || row[5] < 0.0 || row[5].fract() > 0.0) {
            let cause = "their rows do not hold a score and a class";
            return Err(image.misread(cause, &[Form::YoloV5, Form::Yolox]));
        }
        let scores = Vec::from_iter(rows.iter().map(|row| row[4]));
        let row = |at: usize| Row {
            class: rows[at][5] as usize,
            score: scores[at],
            numbers: std::array::from_fn(|column| rows[at][column]),
            extra: rows[at][6..].to_vec(),
        };
        Ok(image.best(&scores, |at| rows[at]).into_iter().map(row).collect())
    }

    /// The anchors run along `axis` of `output`.
    fn of_anchors(
        &self,
        image: &Image<'_>,
        output: &Tensor,
        axis: usize,
        classes: usize,
        has_objectness: bool,
    ) -> Result<Vec<Row>> {
        let (across, first) = (1 - axis, 4 + usize::from(has_objectness));
        let (of_classes, of_extra) =
            (first..first + classes, first + classes..first + classes + self.extra.len());
        let mut all = ops::slice(output, across, of_classes.clone())?;
        if has_objectness {
            all = ops::mul(&all, &ops::slice(output, across, 4..5)?)?;
        }
        let ends = ops::concat([ops::max(&all, [across])?, ops::min(&all, [across])?], 0)?;
        let ends = ends.to_vec::<f32>()?;
        if !ends.iter().copied().all(is_score) {
            let others = [Form::YoloOriented, Form::YoloKeypoints];
            return Err(image.misread("some of their scores are not from 0 to 1", &others));
        }
        let anchors = image.passing(&ends[..ends.len() / 2]);
        if anchors.is_empty() {
            return Ok(Vec::new());
        }

        let candidates = ops::permute(&image.pick(output, axis, &anchors)?, [axis, across])?;
        let part = |columns| ops::slice(&candidates, 1, columns);
        let scores = Vec::from_iter(anchors.iter().map(|&anchor| ends[anchor]));
        let labels = ops::argmax(&part(of_classes)?, 1)?;
        let (mut centres, mut sides) = (part(0..2)?, part(2..4)?);
        if image.head.form == Form::Yolox
            && let Some(cells) = cells_of(image, output, &anchors)?
        {
            let (corners, strides) = (ops::slice(&cells, 1, 0..2)?, ops::slice(&cells, 1, 2..3)?);
            centres = ops::mul(&ops::add(&centres, &corners)?, &strides)?;
            sides = ops::mul(&ops::exp(&sides)?, &strides)?;
        }
        let table = ops::concat([&centres, &sides, &part(of_extra)?], 1)?;
        let kept = match image.head.form {
            Form::RtDetr => Vec::from_iter(0..anchors.len()),
            _ => self.suppress(image, &table, &scores, &labels)?,
        };

        let (labels, numbers) = (labels.to_vec::<i32>()?, table.to_vec::<f32>()?);
        let rows = Vec::from_iter(numbers.chunks(4 + self.extra.len()));
        let is_finite = |numbers: &[f32]| numbers.iter().all(|number| number.is_finite());
        if !is_finite(&numbers) {
            warn_of_nan();
        }
        let row = |at: usize| Row {
            class: labels[at] as usize,
            score: scores[at],
            numbers: std::array::from_fn(|column| rows[at][column]),
            extra: rows[at][4..].to_vec(),
        };
        let kept = kept.into_iter().filter(|&at| is_finite(rows[at]));
        Ok(kept.take(image.max_objects()).map(row).collect())
    }

    /// The rows of `table` that NMS keeps, best first.
    fn suppress(
        &self,
        image: &Image<'_>,
        table: &Tensor,
        scores: &[f32],
        labels: &Tensor,
    ) -> Result<Vec<usize>> {
        let scores = Tensor::from_slice(image.gpu, [scores.len()], scores)?;
        let usual = if matches!(image.head.form, Form::YoloV5 | Form::Yolox) { 0.45 } else { 0.7 };
        let (iou, part) =
            (image.options.iou.unwrap_or(usual), |columns| ops::slice(table, 1, columns));
        let kept = if self.extra == Extra::Angle {
            let overlap = image.options.rotated_overlap.unwrap_or(RotatedOverlap::Gaussian);
            let options = NmsRotated::new(iou, ANGLES).classes(labels).overlap(overlap);
            ops::nms_rotated(table, &scores, options.fast(overlap == RotatedOverlap::Gaussian))?
        } else {
            let (centres, halves) = (part(0..2)?, ops::mul(&part(2..4)?, 0.5)?);
            let boxes =
                ops::concat([ops::sub(&centres, &halves)?, ops::add(&centres, &halves)?], 1)?;
            ops::nms(&boxes, &scores, Nms::new(iou).classes(labels))?
        };
        Ok(kept.to_vec::<i32>()?.into_iter().map(|row| row as usize).collect())
    }
}

/// The column, row and stride of each of YOLOX's `anchors`, unless the model has applied them.
fn cells_of(image: &Image<'_>, output: &Tensor, anchors: &[usize]) -> Result<Option<Tensor>> {
    let [height, width] = image.view.input;
    if !are_offsets(output, 1)? {
        return Ok(None);
    }
    let strides = strides(image.view.input, output.shape()[0]).ok_or_else(|| image.changed())?;
    let cell = |&(mut anchor): &usize| {
        for &stride in strides {
            let (rows, columns) = (height.div_ceil(stride), width.div_ceil(stride));
            match anchor.checked_sub(rows * columns) {
                Some(later) => anchor = later,
                None => return [anchor % columns, anchor / columns, stride].map(|n| n as f32),
            }
        }
        [f32::NAN; 3]
    };
    let cells = Vec::from_iter(anchors.iter().flat_map(cell));
    Tensor::from_slice(image.gpu, [anchors.len(), 3], &cells).map(Some)
}

/// A mask is the weighted sum of the prototypes, within its box.
fn with_masks(
    image: &Image<'_>,
    objects: Vec<Object>,
    rows: &[Row],
    prototypes: usize,
) -> Result<Vec<Object>> {
    let ([count, height, width], prototypes) = image.shaped(image.tensor(prototypes)?)?;
    let prototypes = prototypes.reshape([count, height * width])?;
    let (mut objects, mut masked) = (objects.into_iter(), Vec::new());
    for rows in rows.chunks(MASKS_AT_ONCE) {
        let weights = Vec::from_iter(rows.iter().flat_map(|row| &row.extra).copied());
        let weights = Tensor::from_slice(image.gpu, [rows.len(), count], &weights)?;
        let logits = ops::matmul(&weights, &prototypes)?.reshape([rows.len(), height, width])?;
        let planes = Planes::new(image, logits, 0.0)?;
        for (plane, object) in (0..rows.len()).zip(&mut objects) {
            let mask = planes.mask(plane, image.view.whole_input(), object.bounds)?;
            // As in ultralytics, an empty mask drops its object, unless its logits peak at exactly 0.
            if mask.area() > 0 || planes.peak(plane) == 0.0 {
                masked.push(Object { mask: Some(mask), ..object });
            }
        }
    }
    Ok(masked)
}

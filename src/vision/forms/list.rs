//! Boxes, scores, labels, masks and keypoints in outputs of their own, as torchvision gives them.
//! They are told by their shapes and types, since many exports number their outputs.

use super::image::is_score;
use super::masks::Planes;
use super::{Decoder, Evidence, Head, Image, Output};
use crate::vision::options::bad_option;
use crate::vision::{Form, OP, Object};
use crate::{Error, Result};

/// A mask of another size than the input, with no side above this, covers only its box.
const LARGEST_BOX_MASK: usize = 112;

/// The positions of the outputs.
pub struct List {
    boxes: usize,
    /// Its fractions run y1, x1, y2, x2.
    is_tensorflow: bool,
    scores: usize,
    labels: Option<usize>,
    masks: Option<usize>,
    keypoints: Option<usize>,
    keypoint_logits: Option<usize>,
}

pub fn read(evidence: &Evidence<'_>) -> Result<Option<Head>> {
    let mut all = (0..evidence.outputs.len()).filter(|_| evidence.allows(&[Form::List]));
    all.find_map(|boxes| around(boxes, evidence)).transpose()
}

/// `None` unless that output has the shape of boxes, and another has scores for them.
fn around(boxes: usize, evidence: &Evidence<'_>) -> Option<Result<Head>> {
    let outputs = &evidence.outputs;
    let rows = outputs[boxes].shape.strip_suffix(&[4])?;
    let batched = match *rows {
        [_] => None,
        [batch, _] if batch == 1 || batch == evidence.batch => Some(boxes),
        _ => return None,
    };
    let find = |fits: &dyn Fn(&[usize], &Output) -> bool| {
        let fits = |output: &Output| {
            output.shape.strip_prefix(rows).is_some_and(|rest| fits(rest, output))
        };
        (0..outputs.len()).find(|&at| at != boxes && fits(&outputs[at]))
    };
    let column = |fits: &dyn Fn(&Output) -> bool| {
        find(&|rest, output| matches!(rest, [] | [1]) && fits(output))
    };
    let is_label = |output: &Output| output.is_named(&["label", "class"]);
    // A DETR of one class has such shapes too.
    let is_free = |output: &Output| !is_label(output) && !output.is_named(&["logits"]);
    let scores = column(&|output| output.is_named(&["score", "conf"]))
        .or_else(|| column(&|output| is_free(output) && output.element.is_float()))?;
    // TensorFlow Lite numbers its outputs, has floats for labels, and runs its boxes y first.
    let is_rival = |output: &Output| {
        is_free(output) && output.element.is_float() && output.name != outputs[scores].name
    };
    if evidence.options.form.is_none()
        && !outputs[scores].is_named(&["score", "conf"])
        && column(&is_rival).is_some()
    {
        let (listed, choice) = (evidence.listed(), Form::choice(&[Form::List]));
        return Some(Err(bad_option(format!(
            "two of the outputs ({listed}) may be the scores; name them, or to take the first, {choice}"
        ))));
    }
    let labels = (column(&is_label).filter(|&labels| labels != scores))
        .or_else(|| column(&|output| !output.element.is_float()));
    let masks = find(&|rest, output| match *rest {
        [1, _, _] => true,
        [_, width] => width > 3 || output.is_named(&["mask"]),
        _ => false,
    });
    let keypoints =
        find(&|rest, output| matches!(rest, [(1..), 2 | 3]) && !output.is_named(&["mask"]));
    let count = keypoints.map(|keypoints| outputs[keypoints].shape[rows.len()]);
    let keypoint_logits = find(&|rest, output| {
        matches!(*rest, [own] if Some(own) == count) && output.name != outputs[scores].name
    });
    let is_tensorflow = outputs[boxes].name.starts_with("detection_boxes");
    let list = List { boxes, is_tensorflow, scores, labels, masks, keypoints, keypoint_logits };
    Some(Ok(Head { form: Form::List, batched, classes: None, decoder: Decoder::List(list) }))
}

impl List {
    pub fn decode(&self, image: &Image<'_>) -> Result<Vec<Object>> {
        let (view, read) = (&image.view, |output| image.tensor(output)?.to_vec::<f32>());
        let (boxes, scores) = (read(self.boxes)?, read(self.scores)?);
        let labels = self.labels.map_or(Ok(vec![0.0; scores.len()]), read)?;
        let (boxes, count) = (boxes.as_chunks::<4>().0, scores.len());
        if boxes.len() != count || labels.len() != count {
            return Err(image.changed());
        }
        if let Some(score) = scores.iter().find(|&&score| score > 0.0 && !is_score(score)) {
            let message = format!(
                "the output that was taken for a list's scores holds {score}, which is past 1"
            );
            return Err(Error::InvalidData { op: OP, message });
        }
        // Boxes that all lie within the first two pixels are meant as fractions of the input.
        let are_fractions = !boxes.as_flattened().iter().any(|&edge| edge > 2.0);
        let edges = |row: usize| match boxes[row] {
            edges if !are_fractions => edges,
            [y1, x1, y2, x2] if self.is_tensorflow => view.of_fractions([x1, y1, x2, y2]),
            edges => view.of_fractions(edges),
        };
        let rows = image.best(&scores, |row| &boxes[row]);
        let object =
            |&row: &usize| Object::new(labels[row] as usize, scores[row], view.bounds(edges(row)));
        let mut objects = Vec::from_iter(rows.iter().map(object));
        if objects.is_empty() {
            return Ok(objects);
        }

        if let Some(masks) = self.masks {
            let masks = image.tensor(masks)?;
            let size = *masks.shape().last_chunk::<2>().ok_or_else(|| image.changed())?;
            let covers_input =
                size == view.input || size.iter().any(|&side| side > LARGEST_BOX_MASK);
            let planes = Planes::new(image, masks.reshape([count, size[0], size[1]])?, 0.5)?;
            for (object, &row) in objects.iter_mut().zip(&rows) {
                let covered =
                    if covers_input { view.whole_input() } else { view.edges(edges(row)) };
                object.mask = Some(planes.mask(row, covered, view.region.bounds())?);
            }
        }
        if let Some(keypoints) = self.keypoints {
            let ([_, points, numbers], all) =
                image.shaped(image.pick(&image.tensor(keypoints)?, 0, &rows)?)?;
            let logits = self
                .keypoint_logits
                .map(|logits| image.pick(&image.tensor(logits)?, 0, &rows)?.to_vec::<f32>());
            let mut logits = logits.transpose()?.into_iter().flatten();
            if points == 0 || numbers < 2 {
                return Err(image.changed());
            }
            for (index, point) in all.to_vec::<f32>()?.chunks(numbers).enumerate() {
                let chance = logits.next().map_or(1.0, |logit| 1.0 / (1.0 + (-logit).exp()));
                let score = point.get(2).unwrap_or(&1.0) * chance;
                objects[index / points].keypoints.push(view.keypoint([point[0], point[1]], score));
            }
        }
        Ok(objects)
    }
}

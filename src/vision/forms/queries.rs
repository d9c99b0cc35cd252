//! The DETR family: logits and a box for each query. A box is cx, cy, w, h in fractions of the input.

use super::masks::Planes;
use super::{Decoder, Evidence, Head, Image, Output};
use crate::vision::object::edges_of;
use crate::vision::{Form, Object};
use crate::{Result, ops};

const FORMS: [Form; 4] = [Form::Detr, Form::DeformableDetr, Form::RtDetr, Form::RfDetr];

/// The positions of the outputs.
pub struct Queries {
    logits: usize,
    boxes: usize,
    masks: Option<usize>,
}

pub fn read(evidence: &Evidence<'_>) -> Result<Option<Head>> {
    let tables = evidence.floats().filter(|(_, output)| output.shape.len() == 3);
    // With four classes, only a name or the order tells the boxes from the logits.
    let boxes = (tables.clone().filter(|(_, output)| output.shape[2] == 4))
        .max_by_key(|&(at, output)| (output.is_named(&["box", "dets"]), at == 1, usize::MAX - at));
    let Some((boxes, Output { shape, name, .. })) = boxes.filter(|_| evidence.allows(&FORMS))
    else {
        return Ok(None);
    };
    let beside = |rank: usize| {
        evidence.floats().find(|&(at, other)| {
            at != boxes
                && other.shape.len() == rank
                && other.shape[..2] == shape[..2]
                && !other.shape.contains(&0)
        })
    };
    let Some((logits, output)) = beside(3) else { return Ok(None) };
    let form = match evidence.options.form {
        Some(form) => form,
        None if name == "dets" => Form::RfDetr,
        None => architecture(evidence, logits)?,
    };
    let classes = output.shape[2] - usize::from(form == Form::Detr);
    let queries = Queries { logits, boxes, masks: beside(4).map(|(masks, _)| masks) };
    let decoder = Decoder::Queries(queries);
    Ok((classes > 0).then_some(Head {
        form,
        batched: Some(boxes),
        classes: Some(classes),
        decoder,
    }))
}

/// They all have the same outputs, but score them differently and take different pixels.
fn architecture(evidence: &Evidence<'_>, logits: usize) -> Result<Form> {
    let has = |layer| evidence.model.weight_names.iter().any(|name| name.contains(layer));
    if has("enc_score_head") {
        return Ok(Form::RtDetr);
    } else if has("enc_out_class_embed") {
        return Ok(Form::RfDetr);
    } else if has("sampling_offsets") {
        return Err(evidence.ambiguous(&FORMS[1..]));
    }
    // Most of a trained DETR's queries are sure that they see no object.
    let logits = evidence.values(logits)?;
    let last = logits.shape().last().map_or(0, |size| size.saturating_sub(1));
    let of_last = |all| ops::slice(all, 2, last..)?.to_vec::<f32>();
    let (chances, logits) = (of_last(&ops::softmax(&logits, 2)?)?, of_last(&logits)?);
    let sure = chances.iter().zip(&logits).filter(|&(&chance, &logit)| chance > 0.5 && logit > 0.0);
    match last > 0 && 2 * sure.count() > logits.len() {
        true => Ok(Form::Detr),
        false => Err(evidence.ambiguous(&FORMS)),
    }
}

impl Queries {
    pub fn decode(&self, image: &Image<'_>) -> Result<Vec<Object>> {
        let ([queries, columns], logits) = image.shaped(image.tensor(self.logits)?)?;
        let is_softmax = image.head.form == Form::Detr;
        let (scores, choices) = match is_softmax {
            true => {
                let real = ops::slice(&ops::softmax(&logits, 1)?, 1, ..columns.saturating_sub(1))?;
                (ops::max(&real, [1])?, ops::argmax(&real, 1)?)
            }
            // A query may be among the best with several classes.
            false => {
                let (best, places) = ops::top_k(&logits.reshape([logits.len()])?, queries)?;
                (ops::sigmoid(&best)?, places)
            }
        };
        let (scores, choices) = (scores.to_vec::<f32>()?, choices.to_vec::<i32>()?);
        let query_and_class = |at: usize| match choices[at] as usize {
            class if is_softmax => (at, class),
            place => (place / columns, place % columns),
        };
        let boxes = image.tensor(self.boxes)?.reshape([queries, 4])?.to_vec::<f32>()?;
        let (boxes, view) = (boxes.as_chunks::<4>().0, &image.view);
        let best = image.best(&scores, |at| &boxes[query_and_class(at).0]);
        // RF-DETR's boxes are not held to the input, so only those far outside it tell.
        if best.iter().any(|&at| boxes[query_and_class(at).0].iter().any(|&x| x.abs() > 4.0)) {
            return Err(image.misread("their boxes are no fractions of the input", &[Form::List]));
        }
        let masks = self.masks.filter(|_| !best.is_empty());
        let planes =
            masks.map(|masks| Planes::new(image, image.tensor(masks)?, 0.0)).transpose()?;
        let object = |at: usize| {
            let (query, class) = query_and_class(at);
            let bounds = view.bounds(view.of_fractions(edges_of(boxes[query])));
            let mask =
                |planes: &Planes<'_>| planes.mask(query, view.whole_input(), view.region.bounds());
            let mask = planes.as_ref().map(mask).transpose()?;
            Ok(Object { mask, ..Object::new(class, scores[at], bounds) })
        };
        best.into_iter().map(object).collect()
    }
}

//! Scores of classes for the whole photo.

use super::image::{extremes, probabilities};
use super::{Decoder, Evidence, Head, Image};
use crate::Result;
use crate::vision::view::Region;
use crate::vision::{Form, Object};

/// It must be the first output, since others of this shape are usually embeddings. A lone
/// number is no classifier's: it may be a logit, a probability or a measure.
pub fn read(evidence: &Evidence<'_>) -> Result<Option<Head>> {
    let first = evidence.floats().next().filter(|&(position, _)| position == 0);
    let (batched, classes) = match first.map(|(_, output)| &output.shape[..]) {
        _ if !evidence.allows(&[Form::Classifier]) => return Ok(None),
        Some(&[classes @ (2..)]) => (None, classes),
        Some(
            &[batch, classes @ (2..)]
            | &[batch, classes @ (2..), 1, 1]
            | &[batch, 1, 1, classes @ (2..)],
        ) if batch == evidence.batch => (Some(0), classes),
        _ => return Ok(None),
    };
    let (form, classes) = (Form::Classifier, Some(classes));
    Ok(Some(Head { form, batched, classes, decoder: Decoder::Classifier }))
}

pub fn decode(image: &Image<'_>) -> Result<Vec<Object>> {
    let scores = image.tensor(0)?;
    let scores = probabilities(&scores.reshape([scores.len()])?, extremes(&scores)?)?;
    let (scores, whole) = (scores.to_vec::<f32>()?, Region::whole(image.view.photo).bounds());
    let best = image.best(&scores, |_| &[]).into_iter();
    Ok(best.map(|class| Object::new(class, scores[class], whole)).collect())
}

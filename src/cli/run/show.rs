//! `--draw`: what the outputs hold, and a few words on it.

use crate::onnx::{Model, Outputs};
use crate::vision::steps::{Scene, reading};
use crate::vision::{Form, Mask, Object, Photo, Prediction, PredictorOptions};
use anyhow::{Result, bail};

/// The largest classes of a map are named.
const NAMED: usize = 12;

pub fn decode(
    scene: &Scene,
    model: &Model,
    outputs: &Outputs,
    options: &PredictorOptions,
) -> Result<Prediction> {
    let cause = match scene.decode(model, outputs, options) {
        // Whatever its name says, this can be shown as a probability.
        Ok(found)
            if reading(&found).0 == Form::Depth
                && found.value_map().is_some_and(|map| map.range()[1] <= 1.001) =>
        {
            return Ok(scene.decode(model, outputs, &options.clone().form(Form::Matte))?);
        }
        // Any output passes for these, and their models need a normalisation that is not ours.
        Ok(found) if matches!(reading(&found).0, Form::Depth | Form::Classifier) => {
            let each = outputs.iter().map(|(name, value)| {
                format!("{name:?}: {} {:?}", value.element_type(), value.shape())
            });
            format!(
                "{}. For a depth or a classifier, use `inbounds predict`",
                Vec::from_iter(each).join(", ")
            )
        }
        Err(crate::Error::Unsupported { message, .. }) => message,
        other => return other.map_err(crate::cli::console::plain),
    };
    bail!("--draw knows no form for these outputs, so it wrote no picture: {cause}")
}

pub fn words(prediction: &Prediction, photo: &Photo, min_score: Option<f32>) -> String {
    let (objects, pixels) = (prediction.objects(), photo.pixels().len() / 3);
    let area = |object: &Object| object.mask().map_or(0, Mask::area);
    let percent = |area: usize| format!("{:.1}%", 100.0 * area as f64 / pixels as f64);
    let noun = match reading(prediction) {
        (Form::Matte, was_logits) => {
            let rule = if was_logits { "logits above 0" } else { "probabilities above 0.5" };
            return format!("{rule}: {} of the photo", percent(objects.iter().map(area).sum()));
        }
        (Form::ClassMap, _) => {
            let mut found = Vec::from_iter(objects.iter().filter(|object| object.class_id() != 0));
            found.sort_by_cached_key(|object| std::cmp::Reverse(area(object)));
            let share =
                |object: &&Object| format!("{:.40} ({})", object.name(), percent(area(object)));
            let shares = found
                .iter()
                .take(NAMED)
                .map(share)
                .chain((found.len() > NAMED).then(|| "...".into()));
            return format!("classes other than 0: [{}]", Vec::from_iter(shares).join(", "));
        }
        (Form::Yolo | Form::YoloOriented | Form::YoloMasks | Form::YoloKeypoints, _) => {
            "YOLO boxes"
        }
        _ if objects.iter().any(|object| object.mask().is_some()) => "boxes with masks",
        _ => "boxes",
    };
    format!("{noun} that score above {}: {}", min_score.unwrap_or(0.25), objects.len())
}

//! A predictor's steps one by one, for `inbounds run`, which shows the outputs between them.

use super::forms::{Evidence, Head, Image, Output};
use super::input::{Input, Layout};
use super::metadata::Metadata;
use super::names::Names;
use super::prepare::Preparation;
use super::view::{Region, View};
use super::{Photo, Prediction, PredictorOptions};
use crate::frame::Placement;
use crate::onnx::{ElementType, Model, Outputs, Value, f16};
use crate::{DType, Gpu, Result, ops};

/// A photo, and where it lies in a model's input.
pub struct Scene {
    /// The photo.
    pub photo: Photo,
    view: View,
    batch: usize,
}

impl Scene {
    /// Also gives the model's inputs, with the photo's first. No form's normalisation applies.
    pub fn prepare(
        model: &Model,
        photo: Photo,
        options: &PredictorOptions,
    ) -> Result<(Self, Vec<(String, Value)>)> {
        options.check()?;
        let (input, metadata) =
            (Input::of(model, options.channels_last)?, Metadata::new(model.metadata()));
        let preparation = Preparation::new(model.gpu(), &input, None, &metadata, options)?;
        let view = preparation.view(photo.size(), Region::whole(photo.size()))?;
        let mut inputs = input.arguments(model, &[preparation.picture((&photo).into(), &view)?])?;
        inputs.sort_by_key(|(name, _)| name != input.port.name());
        inputs[0].1 = on_host(&inputs[0].1, input.port.element_type())?;
        Ok((Self { photo, view, batch: input.layout.batch.unwrap_or(1) }, inputs))
    }

    /// The first picture in `value`, if it has the shape of one. How it was normalised is not
    /// known, so values outside 0 to 1 are spread from black to white.
    pub fn in_input(gpu: &Gpu, value: &Value) -> Result<Option<Self>> {
        let sizes = Vec::from_iter(value.shape().iter().copied().map(Some));
        let Some(
            layout @ Layout {
                sides: [Some(height), Some(width)], batch: Some(batch), channels, ..
            },
        ) = Layout::of_sizes(&sizes, false)
        else {
            return Ok(None);
        };
        let all = ops::cast(&value.to_tensor(gpu)?, DType::F32)?.to_vec::<f32>()?;
        let finite = all.iter().filter(|value| value.is_finite());
        let (low, high) = finite.fold((0f32, 1f32), |(low, high), &x| (low.min(x), high.max(x)));
        let steps = if layout.channels_last { [channels, 1] } else { [1, height * width] };
        // A single channel is grey.
        let level = |at: usize| all[at / 3 * steps[0] + at % channels * steps[1]];
        let pixels = (0..3 * height * width)
            .map(|at| ((level(at) - low) / (high - low) * 255.0).round() as u8);
        let (size, region) = ([height, width], Region::whole([height, width]));
        let placement = Placement::at(size, size, [0; 2]);
        let view = View { photo: size, region, placement, input: size };
        Ok(Some(Self { photo: Photo::from_rgb(size, pixels.collect())?, view, batch }))
    }

    /// The photo's height and width in the input.
    pub fn resized(&self) -> [usize; 2] {
        self.view.placement.content
    }

    /// What `outputs` hold for the batch's first picture. Maps and masks show their cells.
    pub fn decode(
        &self,
        model: &Model,
        outputs: &Outputs,
        options: &PredictorOptions,
    ) -> Result<Prediction> {
        let (&Self { view, batch, .. }, metadata) = (self, Metadata::new(model.metadata()));
        let head = Head::read(&Evidence {
            model,
            metadata: &metadata,
            options,
            outputs: Output::all_of(outputs),
            batch,
            input: view.input,
            run: &|| Ok(outputs.clone()),
        })?;
        let image = Image {
            gpu: model.gpu(),
            head: &head,
            options,
            outputs,
            index: 0,
            view,
            is_smooth: false,
        };
        let mut prediction = head.decode(&image)?;
        Names::new(metadata.names, head.classes, options).finish(&mut prediction, options);
        Ok(prediction)
    }
}

/// In the input's own type, as `--inputs` would give it, so that `--repeat` times its upload too.
fn on_host(picture: &Value, element: ElementType) -> Result<Value> {
    let shape = picture.shape();
    match element {
        ElementType::U8 => Value::from_slice(
            shape,
            &Vec::from_iter(picture.to_vec::<i32>()?.into_iter().map(|level| level as u8)),
        ),
        ElementType::F16 => Value::from_slice(
            shape,
            &Vec::from_iter(picture.to_vec()?.into_iter().map(f16::from_f32)),
        ),
        _ => Value::from_slice(shape, &picture.to_vec::<f32>()?),
    }
}

/// The form of `prediction`, and whether its map was read as logits.
pub fn reading(prediction: &Prediction) -> (super::Form, bool) {
    (prediction.form, prediction.values.as_ref().is_some_and(|map| map.was_logits))
}

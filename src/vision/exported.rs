//! A predictor's ONNX model.

use std::fmt;

use super::forms::{Head, Image};
use super::input::Input;
use super::metadata::Metadata;
use super::prepare::Preparation;
use super::probe::read_head;
use super::view::{Region, View};
use super::{Prediction, PredictorOptions, Source};
use crate::Result;
use crate::onnx::{Model, Outputs};

/// The most pictures in one run of a model whose batch is free.
const FREE_BATCH: usize = 8;

pub(super) struct Exported {
    model: Model,
    input: Input,
    pub head: Head,
    pub preparation: Preparation,
    /// The most pictures in one run.
    batch: usize,
}

impl Exported {
    pub fn new(model: Model, metadata: &Metadata, options: &PredictorOptions) -> Result<Self> {
        let input = Input::of(&model, options.channels_last)?;
        let head = read_head(&model, &input, metadata, options)?;
        options.check_tiles(head.form)?;
        let preparation =
            Preparation::new(model.gpu(), &input, Some(head.form), metadata, options)?;
        let batch = match head.batched {
            Some(_) => input.layout.batch.or(metadata.largest_batch).unwrap_or(FREE_BATCH),
            None => 1,
        };
        Ok(Self { model, input, head, preparation, batch })
    }

    #[cfg(feature = "train")]
    pub fn fixed_batch(&self) -> Option<usize> {
        self.input.layout.batch.map(|_| self.batch)
    }

    /// What is in each region. Neighbours whose inputs have one size share a run.
    pub fn predict(
        &self,
        regions: &[(Source<'_>, Region)],
        options: &PredictorOptions,
    ) -> Result<Vec<Prediction>> {
        let views = regions
            .iter()
            .map(|&(source, region)| Ok((source, self.preparation.view(source.size(), region)?)));
        let (pictures, mut found) = (views.collect::<Result<Vec<_>>>()?, Vec::new());
        for alike in pictures.chunk_by(|(_, a), (_, b)| a.input == b.input) {
            for batch in alike.chunks(self.batch) {
                found.extend(self.run(batch, options)?);
            }
        }
        Ok(found)
    }

    fn run(
        &self,
        batch: &[(Source<'_>, View)],
        options: &PredictorOptions,
    ) -> Result<Vec<Prediction>> {
        let Self { model, input, head, .. } = self;
        let outputs = || {
            let pictures =
                batch.iter().map(|(source, view)| self.preparation.picture(*source, view));
            model.run(input.arguments(model, &pictures.collect::<Result<Vec<_>>>()?)?)
        };
        let holds_all = |outputs: &Outputs| {
            let batched = head.batched.and_then(|output| outputs.iter().nth(output));
            batched.is_some_and(|(_, value)| value.shape().first() >= Some(&batch.len()))
        };
        // A model may declare a free batch, and yet have been traced for one picture.
        let outputs = match outputs() {
            outputs if batch.len() == 1 => outputs?,
            Ok(outputs) if holds_all(&outputs) => outputs,
            failed => {
                drop(failed);
                let singly = batch.chunks(1).map(|one| self.run(one, options));
                return Ok(singly.collect::<Result<Vec<_>>>()?.concat());
            }
        };
        let decode = |(index, &(_, view)): (usize, &(_, View))| {
            let (gpu, outputs) = (model.gpu(), &outputs);
            head.decode(&Image { gpu, head, options, outputs, index, view, is_smooth: true })
        };
        batch.iter().enumerate().map(decode).collect()
    }
}

/// As `yolo, 80 classes; letterbox to 640x640; RGB, scale 1/255, mean 0, std 1`.
impl fmt::Display for Exported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let classes = self.head.classes.map_or(String::new(), |count| {
            format!(", {count} class{}", if count == 1 { "" } else { "es" })
        });
        let size = match self.preparation.size() {
            Some([height, width]) => format!("{width}x{height}"),
            None => "a size that follows the photo".into(),
        };
        let Preparation { fit, normalization, .. } = &self.preparation;
        write!(f, "{}{classes}; {fit} to {size}; {normalization}", self.head.form)
    }
}

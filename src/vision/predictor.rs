//! A model with all that goes before and after it.

use std::fmt;
use std::path::Path;

use super::forms::{Head, Image};
use super::input::Input;
use super::metadata::Metadata;
use super::names::Names;
use super::options::bad_option;
use super::prepare::Preparation;
use super::trial::read_head;
use super::view::{Region, View};
use super::{Form, Normalization, Photo, Prediction, PredictorOptions, tiles};
use crate::frame::Frame;
use crate::onnx::{Model, Outputs};
use crate::{Gpu, Result};

/// The most pictures in one run of a model whose batch is free.
const FREE_BATCH: usize = 8;

/// What a [`Predictor`] takes: a `&Photo`, or a `&Frame` that is on its device.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Source<'a> {
    /// On the host.
    Photo(&'a Photo),
    /// On the device.
    Frame(&'a Frame),
}

impl<'a> From<&'a Photo> for Source<'a> {
    fn from(photo: &'a Photo) -> Self {
        Self::Photo(photo)
    }
}

impl<'a> From<&'a Frame> for Source<'a> {
    fn from(frame: &'a Frame) -> Self {
        Self::Frame(frame)
    }
}

impl Source<'_> {
    fn size(self) -> [usize; 2] {
        match self {
            Self::Photo(photo) => photo.size(),
            Self::Frame(frame) => frame.size(),
        }
    }
}

/// Finds objects, masks, maps or classes in photos, with an ONNX model. Threads may share it.
///
/// It prints as its form, and how it prepares a photo.
pub struct Predictor {
    model: Model,
    input: Input,
    head: Head,
    preparation: Preparation,
    names: Names,
    options: PredictorOptions,
    /// The most pictures in one run.
    batch: usize,
}

impl Predictor {
    /// Loads a model, and tells its [`Form`] from its outputs and its metadata. That may take a run
    /// on a blank picture. Where the outputs have two readings, the error says how to choose.
    pub fn open(gpu: &Gpu, path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(gpu, path, &PredictorOptions::new())
    }

    /// Like [`open`](Self::open), with options.
    pub fn open_with(
        gpu: &Gpu,
        path: impl AsRef<Path>,
        options: &PredictorOptions,
    ) -> Result<Self> {
        options.check()?;
        Self::new(Model::open(gpu, path)?, options)
    }

    /// Like [`open_with`](Self::open_with), for a model that is loaded.
    pub fn new(model: Model, options: &PredictorOptions) -> Result<Self> {
        options.check()?;
        let (input, metadata) =
            (Input::of(&model, options.channels_last)?, Metadata::new(model.metadata()));
        let head = read_head(&model, &input, &metadata, options)?;
        let form = head.form;
        if options.tile.is_some() && !form.has_boxes() {
            return Err(bad_option(format!(
                "tiles are for boxes, but this model's form is {form}"
            )));
        }
        let preparation = Preparation::new(model.gpu(), &input, Some(form), &metadata, options)?;
        let batch = match head.batched {
            Some(_) => input.layout.batch.or(metadata.largest_batch).unwrap_or(FREE_BATCH),
            None => 1,
        };
        let names = Names::new(metadata, options, &head);
        Ok(Self { model, input, head, preparation, names, options: options.clone(), batch })
    }

    /// How the outputs are read.
    pub fn form(&self) -> Form {
        self.head.form
    }

    /// What becomes of a photo's pixels. A model's file does not say, so this is what is usual for
    /// its form, unless the options changed it.
    pub fn normalization(&self) -> &Normalization {
        &self.preparation.normalization
    }

    /// The photos that the model takes at once, if it fixes their number. Fewer take as long.
    pub fn fixed_batch(&self) -> Option<usize> {
        self.input.layout.batch.map(|_| self.batch)
    }

    /// What the model finds in a photo or a frame. This waits for the device.
    pub fn predict<'a>(&self, source: impl Into<Source<'a>>) -> Result<Prediction> {
        Ok(self.predict_batch([source])?.swap_remove(0))
    }

    /// As [`predict`](Self::predict), for each of any number of photos. Neighbours whose inputs
    /// have one size share a run, if the model takes batches.
    pub fn predict_batch<'a>(
        &self,
        sources: impl IntoIterator<Item = impl Into<Source<'a>>>,
    ) -> Result<Vec<Prediction>> {
        let (mut pictures, mut photos) = (Vec::new(), Vec::new());
        for source in sources {
            let source: Source<'_> = source.into();
            let size = source.size();
            let regions = match self.options.tiles() {
                Some(tiles) => tiles::cover(size, tiles)?,
                None => vec![Region::whole(size)],
            };
            for &region in &regions {
                pictures.push((source, self.preparation.view(size, region)?));
            }
            photos.push(regions);
        }
        let mut found = Vec::new();
        for alike in pictures.chunk_by(|(_, a), (_, b)| a.input == b.input) {
            for batch in alike.chunks(self.batch) {
                found.extend(self.run(batch)?);
            }
        }

        let mut found = found.into_iter();
        let of_photo = |regions: Vec<Region>| {
            let mut parts = Vec::from_iter(found.by_ref().take(regions.len()));
            let mut prediction = match &parts[..] {
                [first, _, ..] => {
                    let (size, objects) = (first.size, parts.into_iter().map(|part| part.objects));
                    let objects = tiles::merge(size, regions.into_iter().zip(objects).collect());
                    Prediction::new(self.head.form, size, objects)
                }
                _ => parts.swap_remove(0),
            };
            self.names.finish(&mut prediction, &self.options);
            prediction
        };
        Ok(photos.into_iter().map(of_photo).collect())
    }

    fn run(&self, batch: &[(Source<'_>, View)]) -> Result<Vec<Prediction>> {
        let Self { model, input, head, options, .. } = self;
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
                let singly = batch.chunks(1).map(|one| self.run(one));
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
impl fmt::Display for Predictor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let classes = self.head.classes.map_or(String::new(), |count| {
            format!(", {count} class{}", if count == 1 { "" } else { "es" })
        });
        let fit = match self.preparation.size() {
            Some([height, width]) => format!("{:?} to {width}x{height}", self.preparation.fit),
            None => format!("{:?} to a size that follows the photo", self.preparation.fit),
        };
        write!(f, "{}{classes}; {}; {}", self.head.form, fit.to_lowercase(), self.normalization())
    }
}

impl fmt::Debug for Predictor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Predictor({self})")
    }
}

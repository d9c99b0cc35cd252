//! A model with all that goes before and after it.

use std::fmt;
use std::path::Path;

use super::exported::Exported;
use super::metadata::Metadata;
use super::names::Names;
#[cfg(feature = "train")]
use super::trained::Trained;
use super::view::Region;
use super::{Form, Normalization, Photo, Prediction, PredictorOptions, tiles};
use crate::frame::Frame;
use crate::onnx::Model;
use crate::{Gpu, Result};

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
    pub(super) fn size(self) -> [usize; 2] {
        match self {
            Self::Photo(photo) => photo.size(),
            Self::Frame(frame) => frame.size(),
        }
    }
}

/// Finds objects, masks, maps or classes in photos, with an ONNX model or, given the feature
/// `train`, a checkpoint. Threads may share it.
///
/// It prints as its form, and how it prepares a photo. An ONNX file does not say how its photos
/// were normalised, so check that against your model.
pub struct Predictor {
    backend: Backend,
    names: Names,
    options: PredictorOptions,
}

enum Backend {
    Exported(Box<Exported>),
    #[cfg(feature = "train")]
    Trained(Box<Trained>),
}

impl Predictor {
    /// Loads a model, and detects its [`Form`] from its outputs and its metadata. That may take a
    /// run on a blank picture. Where several forms fit, the error says how to choose.
    ///
    /// With the feature `train` it also takes what training saves, and a state dict of
    /// torchvision's `fasterrcnn_resnet50_fpn` as safetensors. A detector's classes count from 1.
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
        #[cfg(feature = "train")]
        if crate::models::file::is_safetensors(path.as_ref()) {
            return Ok(Self::of_trained(Trained::open(gpu, path.as_ref(), options)?, options));
        }
        Self::new(Model::open(gpu, path)?, options)
    }

    /// Like [`open_with`](Self::open_with), for a model that is loaded.
    pub fn new(model: Model, options: &PredictorOptions) -> Result<Self> {
        options.check()?;
        let metadata = Metadata::new(model.metadata());
        let model = Exported::new(model, &metadata, options)?;
        let names = Names::new(metadata.names, model.head.classes, options);
        Ok(Self { backend: Backend::Exported(model.into()), names, options: options.clone() })
    }

    /// How the outputs are read. A checkpoint's is [`Form::List`] or [`Form::ClassMap`].
    pub fn form(&self) -> Form {
        match &self.backend {
            Backend::Exported(model) => model.head.form,
            #[cfg(feature = "train")]
            Backend::Trained(model) => model.form(),
        }
    }

    /// Whether its objects have an [`oriented_box`](super::Object::oriented_box).
    pub fn is_oriented(&self) -> bool {
        match &self.backend {
            Backend::Exported(model) => model.head.form == Form::YoloOriented,
            #[cfg(feature = "train")]
            Backend::Trained(model) => model.task() == crate::data::Task::OrientedBoxes,
        }
    }

    /// What becomes of a photo's pixels. A model's file does not say, so this is what is usual for
    /// its form, unless the options changed it.
    pub fn normalization(&self) -> &Normalization {
        match &self.backend {
            Backend::Exported(model) => &model.preparation.normalization,
            #[cfg(feature = "train")]
            Backend::Trained(model) => &model.normalization,
        }
    }

    /// The photos that the model takes at once, if it fixes their number. Fewer take as long.
    #[cfg(feature = "train")]
    pub(crate) fn fixed_batch(&self) -> Option<usize> {
        match &self.backend {
            Backend::Exported(model) => model.fixed_batch(),
            Backend::Trained(_) => None,
        }
    }

    /// What the model finds in a photo or a frame. This waits for the device.
    ///
    /// A NaN among the model's scores or boxes gives a warning in the log.
    pub fn predict<'a>(&self, source: impl Into<Source<'a>>) -> Result<Prediction> {
        Ok(self.predict_batch([source])?.swap_remove(0))
    }

    /// As [`predict`](Self::predict), for each of any number of photos. Neighbours whose inputs
    /// have one size share a run, if the model takes batches.
    pub fn predict_batch<'a>(
        &self,
        sources: impl IntoIterator<Item = impl Into<Source<'a>>>,
    ) -> Result<Vec<Prediction>> {
        self.predict_with(sources.into_iter().map(Into::into).collect(), &self.options)
    }

    fn predict_with(
        &self,
        sources: Vec<Source<'_>>,
        options: &PredictorOptions,
    ) -> Result<Vec<Prediction>> {
        let (mut pictures, mut photos) = (Vec::new(), Vec::new());
        for source in sources {
            let regions = match (options.tiles(), &self.backend) {
                (Some(tiles), _) => tiles::cover(source.size(), tiles)?,
                #[cfg(feature = "train")]
                (None, Backend::Trained(model)) => model.framing.regions(source.size())?,
                (None, _) => vec![Region::whole(source.size())],
            };
            pictures.extend(regions.iter().map(|&region| (source, region)));
            photos.push(regions);
        }
        let found = match &self.backend {
            Backend::Exported(model) => model.predict(&pictures, options)?,
            #[cfg(feature = "train")]
            Backend::Trained(model) => model.predict(&pictures, options)?,
        };

        let mut found = found.into_iter();
        let of_photo = |regions: Vec<Region>| {
            let mut parts = Vec::from_iter(found.by_ref().take(regions.len()));
            let mut prediction = match &parts[..] {
                [first, _, ..] => {
                    let (size, objects) = (first.size, parts.into_iter().map(|part| part.objects));
                    let objects = tiles::merge(size, regions.into_iter().zip(objects).collect());
                    Prediction::new(self.form(), size, objects)
                }
                _ => parts.swap_remove(0),
            };
            self.names.finish(&mut prediction, options);
            prediction
        };
        Ok(photos.into_iter().map(of_photo).collect())
    }
}

#[cfg(feature = "train")]
impl Predictor {
    /// Which model a checkpoint holds. An ONNX model has none.
    pub fn config(&self) -> Option<&crate::models::ModelConfig> {
        self.trained().map(|model| model.network.config())
    }

    pub(crate) fn of_trained(model: Trained, options: &PredictorOptions) -> Self {
        let (own, count) = model.names();
        let names = Names::new(own, Some(count), options);
        Self { backend: Backend::Trained(model.into()), names, options: options.clone() }
    }

    pub(crate) fn trained(&self) -> Option<&Trained> {
        match &self.backend {
            Backend::Trained(model) => Some(model),
            Backend::Exported(_) => None,
        }
    }

    /// The names that it has for its classes, and how many of those there are, where that is known.
    pub(crate) fn classes(&self) -> (&std::collections::BTreeMap<usize, String>, Option<usize>) {
        let count =
            if let Backend::Exported(model) = &self.backend { model.head.classes } else { None };
        (&self.names.0, count)
    }

    /// For evaluation. The least score is `given`, or else the options', or else `usual`.
    pub(crate) fn predict_for_eval(
        &self,
        photos: &[Photo],
        given: Option<f32>,
        usual: f32,
    ) -> Result<Vec<Prediction>> {
        let options =
            self.options.clone().min_score(given.or(self.options.min_score).unwrap_or(usual));
        options.check()?;
        self.predict_with(photos.iter().map(Source::Photo).collect(), &options)
    }
}

impl fmt::Display for Predictor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.backend {
            Backend::Exported(model) => model.fmt(f),
            #[cfg(feature = "train")]
            Backend::Trained(model) => model.fmt(f),
        }
    }
}

impl fmt::Debug for Predictor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Predictor({self})")
    }
}

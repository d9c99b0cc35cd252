//! A predictor's own network, from a checkpoint or from training.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::forms::{Sampler, classify};
use super::object::{corners_of, hull};
use super::options::{InputSize, bad_option};
use super::prepare::place;
use super::view::{Region, View};
use super::{Form, Normalization, OP, Object, Photo, Prediction, PredictorOptions, Source};
use crate::data::Task;
use crate::detection::{Detection, Selection};
use crate::frame::{Letterbox, Levels, Placement, Resizer};
use crate::gpu::Call;
use crate::models::Detector;
use crate::models::config::Description;
use crate::models::file::{Entries, ModelFile};
use crate::models::framing::Framing;
use crate::models::network::Network;
use crate::nn::{Parameters, Pass};
use crate::{Gpu, Result, Tensor, ops};

pub(crate) struct Trained {
    gpu: Gpu,
    pub network: Arc<Network>,
    /// Those of its run. A state dict has none.
    pub entries: Entries,
    pub framing: Framing,
    pub normalization: Normalization,
}

impl Trained {
    pub fn new(gpu: &Gpu, network: Arc<Network>, entries: Entries) -> Self {
        let Description { normalisation, framing, .. } = network.config().0;
        let fractions = |levels: [f32; 3]| {
            levels.map(|level| (f64::from(level) / 255.0 * 1e6).round() / 1e6).into()
        };
        let (mean, std) = (fractions(normalisation.mean), fractions(normalisation.deviation));
        let normalization = Normalization { scale: 1.0 / 255.0, mean, std, bgr: false };
        Self { gpu: gpu.clone(), network, entries, framing, normalization }
    }

    pub(super) fn open(gpu: &Gpu, path: &Path, options: &PredictorOptions) -> Result<Self> {
        let file = ModelFile::open("Predictor::open", path)?;
        let (description, parameters) = (file.description()?, Parameters::new(gpu, 0));
        let network = Network::new(&parameters, &description)?;
        file.load(&parameters)?;
        let entries = file.version().map_or_else(Entries::new, |_| file.entries().clone());
        let mut model = Self::new(gpu, network.into(), entries);
        options.check_tiles(model.form())?;
        let PredictorOptions { keypoints, multiple, fit, scale, mean, std, bgr, .. } = options;
        let prepares =
            [multiple.is_some(), fit.is_some(), scale.is_some(), mean.is_some(), std.is_some()];
        let is_other = options.form.is_some_and(|form| form != model.form()) || keypoints.is_some();
        if prepares.contains(&true) || is_other || *bgr == Some(true) || options.channels_last {
            return Err(bad_option("a checkpoint knows its form and how its photos are prepared; only their size can be chosen".into()));
        }
        model.framing = match options.size {
            None => model.framing,
            Some(InputSize::LongestSide(side)) if Framing::SIDES.contains(&side) => {
                Framing::longest(side)
            }
            Some(_) => {
                return Err(bad_option(
                    "a checkpoint's size is one number: the longest side, from 32 to 8192".into(),
                ));
            }
        };
        Ok(model)
    }

    fn description(&self) -> &Description {
        &self.network.config().0
    }

    pub fn task(&self) -> Task {
        self.description().architecture.task()
    }

    pub(super) fn form(&self) -> Form {
        if self.task() == Task::ClassMaps { Form::ClassMap } else { Form::List }
    }

    /// The name of each label, and the labels from 0 to the last.
    pub(super) fn names(&self) -> (BTreeMap<usize, String>, usize) {
        let (labels, classes) = (self.description().numbers(), &self.description().classes);
        let count = labels.iter().max().map_or(0, |last| last + 1);
        (
            labels.into_iter().zip(classes.clone()).filter(|_| !self.entries.is_empty()).collect(),
            count,
        )
    }

    pub(super) fn predict(
        &self,
        regions: &[(Source<'_>, Region)],
        options: &PredictorOptions,
    ) -> Result<Vec<Prediction>> {
        let predict = |&(source, region): &(Source<'_>, Region)| {
            let view = view_of(source.size(), region, self.framing.seen_size(region.size, 1.0));
            let colours = colours(&self.gpu, self.description(), source, &view)?;
            match &*self.network {
                Network::Detector(detector) => detect(detector, colours, &view, options),
                Network::Segmenter(segmenter) => {
                    let mut prediction = self
                        .class_map(&segmenter.forward(&colours, Pass::inference())?, view.photo)?;
                    prediction
                        .objects
                        .retain(|object| object.score > options.min_score.unwrap_or(0.0));
                    Ok(prediction)
                }
            }
        };
        regions.iter().map(predict).collect()
    }

    /// What simpler models give, if this one has a twin.
    pub fn baselines(&self, photo: &Photo) -> Result<Vec<(&'static str, Prediction)>> {
        let segmenter = match &*self.network {
            Network::Segmenter(segmenter) if self.description().has_twin => segmenter,
            _ => return Ok(Vec::new()),
        };
        let colours = resized(
            &self.gpu,
            self.description(),
            photo,
            self.framing.seen_size(photo.size(), 1.0),
        )?;
        let all = segmenter.baselines(&colours)?.into_iter();
        all.map(|(name, logits)| Ok((name, self.class_map(&logits, photo.size())?))).collect()
    }

    fn class_map(&self, logits: &Tensor, photo: [usize; 2]) -> Result<Prediction> {
        let (sampler, labels) =
            (Sampler { call: Call::new(OP, &self.gpu), photo }, &self.description().labels);
        let planes = logits.reshape(&logits.shape()[1..])?;
        // A single plane would be taken for labels.
        let planes = if labels.len() == 1 { ops::mul(&planes, 0.0)? } else { planes };
        let label = |class: u32| labels.get(class as usize).map_or(u32::MAX, |&label| label.into());
        let mut prediction = Prediction::new(Form::ClassMap, photo, Vec::new());
        classify(&sampler, &planes, (Region::whole(photo).bounds(), true), label, &mut prediction)?;
        Ok(prediction)
    }
}

fn detect(
    detector: &Detector,
    colours: Tensor,
    view: &View,
    options: &PredictorOptions,
) -> Result<Prediction> {
    let overlap = options.iou.map_or(detector.recipe.detection_overlap, f64::from);
    let selection =
        Selection::new(overlap, options.max_objects.unwrap_or(detector.recipe.detections))
            .min_score(options.min_score.unwrap_or(0.25))
            .min_size(detector.least_sides()[1]);
    let object = |Detection { coordinates, score, label, .. }| match coordinates[..] {
        [x, y, width, height, degrees] => {
            let corners = corners_of([x, y, width, height, degrees.to_radians()])
                .map(|corner| view.point(corner));
            Object {
                corners: Some(corners),
                ..Object::new(label, score, view.clip(hull(&corners)))
            }
        }
        _ => Object::new(label, score, view.bounds([0, 1, 2, 3].map(|edge| coordinates[edge]))),
    };
    let objects =
        detector.detect(&[colours], selection)?.to_vec()?.into_iter().flatten().map(object);
    Ok(Prediction::new(Form::List, view.photo, objects.collect()))
}

fn view_of(photo: [usize; 2], region: Region, size: [usize; 2]) -> View {
    View { photo, region, input: size, placement: Placement::at(region.size, size, [0; 2]) }
}

/// All of a photo at this size, as the model takes it: `[1, 3, H, W]`, from 0 to 255.
pub(crate) fn resized(
    gpu: &Gpu,
    description: &Description,
    photo: &Photo,
    size: [usize; 2],
) -> Result<Tensor> {
    colours(
        gpu,
        description,
        photo.into(),
        &view_of(photo.size(), Region::whole(photo.size()), size),
    )
}

fn colours(
    gpu: &Gpu,
    description: &Description,
    source: Source<'_>,
    view: &View,
) -> Result<Tensor> {
    let options = Letterbox::new(view.input).normalize([0.0; 3], [1.0 / 255.0; 3]);
    // torchvision neither smooths what it shrinks nor rounds it.
    if description.has_torchvisions_layers() {
        return place(gpu, source, view, options, None);
    }
    let table = Vec::from_iter((0..=255u8).map(f32::from).cycle().take(3 * 256));
    let table = &Tensor::from_slice(gpu, [3, 256], &table)?;
    place(
        gpu,
        source,
        view,
        options,
        Some(Levels { table, is_bgr: false, is_grey: false, resizer: Resizer::Pillow }),
    )
}

impl fmt::Display for Trained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Description { framing: self.framing, ..self.description().clone() }.fmt(f)
    }
}

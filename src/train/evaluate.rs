//! Scoring a model on labelled photos.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::event::Listener;
use super::matching::Matching;
use super::scores::{Found, boxes::BoxTally, maps::MapTally};
use super::selection::{self, Split};
use super::{Event, Scores, pictures, scenes};
use crate::data::outline::Outline;
use crate::data::{DataOptions, Dataset, Task, parallel};
use crate::models::config;
use crate::vision::{Form, Object, PictureFile, Prediction, Predictor};
use crate::{Error, Result};

/// Fainter boxes add nothing to a score.
const LOWEST_SCORE: f32 = 0.001;
/// How many of the scored photos are drawn.
const PICTURES: usize = 6;

/// Options of [`evaluate`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EvalOptions {
    data: Option<PathBuf>,
    reading: DataOptions,
    prefers_validation: bool,
    min_score: Option<f32>,
    out: Option<PathBuf>,
}

impl EvalOptions {
    /// Scores the `test` split, or else `val`, of the data that the model was trained on.
    pub fn new() -> Self {
        Self::default()
    }

    /// The labelled photos. With neither `test` nor `val`, all are scored. If the model was trained
    /// on them, only those that training held out are scored.
    pub fn data(self, path: impl AsRef<Path>) -> Self {
        Self { data: Some(path.as_ref().into()), ..self }
    }

    /// How to read them, and which split to score. The model sets the task.
    pub fn data_options(self, reading: DataOptions) -> Self {
        Self { reading, ..self }
    }

    /// Where no split is named, scores `val`, or else `test`.
    pub fn prefer_validation(self, prefers_validation: bool) -> Self {
        Self { prefers_validation, ..self }
    }

    /// Counts the boxes that score above this. By default it is the predictor's, if that was
    /// chosen, or else 0.001.
    pub fn min_score(self, score: impl Into<f64>) -> Self {
        Self { min_score: Some(score.into() as f32), ..self }
    }

    /// Draws the first six photos into this folder, with the truth beside the prediction.
    pub fn out(self, folder: impl AsRef<Path>) -> Self {
        Self { out: Some(folder.as_ref().into()), ..self }
    }
}

/// Scores a detector or a segmenter, from a checkpoint or from ONNX. An error from `on_event` ends
/// it.
///
/// Classes are matched by name. Where the model or the data set has none, they go by COCO's ids,
/// YOLO's indices or the masks' labels, and a note says how. The other formats have no numbers, so
/// the model then needs [names](crate::vision::PredictorOptions::names).
///
/// Oriented boxes are compared by their exact overlap.
pub fn evaluate(
    model: &Predictor,
    options: &EvalOptions,
    mut on_event: impl FnMut(Event<'_>) -> Result<()>,
) -> Result<Scores> {
    let listener = &mut Listener(&mut on_event);
    let task = match model.form() {
        Form::ClassMap => Task::ClassMaps,
        _ if model.is_oriented() => Task::OrientedBoxes,
        form if form.has_boxes() => Task::Boxes,
        form => {
            return Err(refusal(format!(
                "a score needs boxes or a class map, but this model's form is {form}"
            )));
        }
    };
    let entries = model.trained().map(|own| &own.entries);
    let (path, reading) = selection::place(options.data.as_deref(), &options.reading, entries);
    let dataset = match (&path, model.config()) {
        (Some(path), _) => Dataset::open_with(path, &reading.clone().task(task))?,
        (None, Some(own)) if own.0.form == config::Form::Small && reading.split.is_none() => {
            scenes::dataset(own.architecture())
        }
        _ => return Err(refusal("the model needs --data to be scored on")),
    };
    if options.data.is_some() {
        listener.note(&dataset)?;
    }

    let usual = if options.prefers_validation { ["val", "test"] } else { ["test", "val"] };
    let split = match reading
        .split
        .as_deref()
        .or(usual.into_iter().find(|name| dataset.split(name).is_some()))
    {
        Some(name) => selection::named(&dataset, name).map_err(renamed)?,
        None if selection::is_own(&dataset, entries) => {
            selection::for_training(&dataset, entries).1
        }
        None => selection::named(&dataset, "all")?,
    };
    let scorer = Scorer::new(model, &dataset).map_err(renamed)?;
    scorer.notes().iter().try_for_each(|note| listener.note(note))?;
    let mut objects = split.1.iter().flat_map(|sample| &sample.annotations);
    if task != Task::ClassMaps && objects.all(|object| object.is_crowd || object.is_difficult) {
        return Err(refusal(format!(
            "the {} split has no object to score; choose another --split",
            split.0
        )));
    }
    listener.note(format_args!("scoring {} photos ({})", split.1.len(), split.0))?;
    let scores = scorer.score(&split, options.min_score, options.out.as_deref(), listener)?;
    match scores.classes.is_empty() {
        true => Err(refusal(format!(
            "every pixel of the {} split is ignored; choose another --split",
            split.0
        ))),
        false => Ok(scores),
    }
}

fn refusal(message: impl Into<String>) -> Error {
    Error::InvalidArgument { op: "evaluate", message: message.into() }
}

/// An error of the parts that training shares, under this function's name.
fn renamed(error: Error) -> Error {
    match error {
        Error::InvalidArgument { message, .. } => refusal(message),
        other => other,
    }
}

/// A model beside a data set.
pub(super) struct Scorer<'a> {
    model: &'a Predictor,
    dataset: &'a Dataset,
    matching: Matching,
}

impl<'a> Scorer<'a> {
    pub fn new(model: &'a Predictor, dataset: &'a Dataset) -> Result<Self> {
        let (names, count) = model.classes();
        Ok(Self { model, dataset, matching: Matching::new(names, count, model.form(), dataset)? })
    }

    /// What the user may not expect of how the classes were matched.
    fn notes(&self) -> Vec<String> {
        let used = self.dataset.classes.iter().enumerate().filter(|(_, class)| class.count > 0);
        let (known, unknown): (Vec<_>, Vec<_>) = used
            .map(|(place, class)| (self.matching.number(place), &class.name))
            .partition(|(number, _)| number.is_some());
        let mut notes = Vec::new();
        if self.matching.is_guess {
            let pairs = known
                .iter()
                .take(5)
                .map(|(number, name)| format!("{} as {name:?}", number.unwrap_or(0)));
            let pairs = Vec::from_iter(pairs).join(", ");
            notes.push(format!("the classes are matched by number, such as {pairs}; if that is wrong, give the model's --names"));
        }
        if let Some((_, name)) = unknown.first() {
            notes.push(format!(
                "classes that the model lacks, and so score 0: {}, such as {name:?}",
                unknown.len()
            ));
        }
        notes
    }

    /// Also draws the first few photos into `out`.
    pub fn score(
        &self,
        (name, samples): &Split<'_>,
        min_score: Option<f32>,
        out: Option<&Path>,
        listener: &mut Listener<'_>,
    ) -> Result<Scores> {
        let (classes, is_map) = (&self.dataset.classes, self.dataset.task == Task::ClassMaps);
        let paths = Vec::from_iter(samples.iter().take(PICTURES).map(|sample| sample.path()));
        let ending = if is_map { ".comparison.png" } else { ".detections.png" };
        let files =
            out.map_or(Ok(Vec::new()), |out| PictureFile::in_folder(out, &paths, ending))?;
        let new_map = || MapTally::new(classes, &self.matching.classes);
        let (mut boxes, mut maps, mut baselines, mut done) =
            (BoxTally::new(classes.len()), new_map(), BTreeMap::new(), 0);
        for part in samples.chunks(self.model.fixed_batch().unwrap_or(4)) {
            let (photos, truths): (Vec<_>, Vec<_>) = parallel::map(part, |sample| {
                Ok::<_, Error>((sample.photo()?, sample.class_map()?))
            })?
            .into_iter()
            .unzip();
            let predictions = self.model.predict_for_eval(&photos, min_score, LOWEST_SCORE)?;
            for (((sample, photo), truth), prediction) in
                part.iter().zip(photos).zip(truths).zip(predictions)
            {
                let file = files.get(done);
                if let Some(truth) = truth {
                    for (name, other) in
                        self.model.trained().map_or(Ok(Vec::new()), |own| own.baselines(&photo))?
                    {
                        baselines
                            .entry(name)
                            .or_insert_with(new_map)
                            .add(&truth, class_map(&other));
                    }
                    maps.add(&truth, class_map(&prediction));
                    let predicted = class_map(&prediction).iter().map(|&number| maps.label(number));
                    file.map_or(Ok(()), |file| {
                        file.save(&pictures::of_maps(photo, &truth, &Vec::from_iter(predicted))?)
                    })?;
                } else {
                    let found = self.found(&prediction);
                    boxes.add(sample, &found);
                    file.map_or(Ok(()), |file| {
                        file.save(&pictures::of_boxes(photo, &sample.annotations, &found, classes)?)
                    })?;
                }
                done += 1;
            }
            listener.progress("scoring", done, samples.len())?;
        }
        let (scores, coco) = if is_map {
            (maps.finish(classes, self.model.classes().0), None)
        } else {
            boxes.finish(classes)
        };
        let mean_of = |(name, tally): (_, MapTally)| {
            (name, Scores::mean_of(&tally.finish(classes, self.model.classes().0)))
        };
        let baselines = baselines.into_iter().map(mean_of).collect();
        Ok(Scores {
            split: name.clone(),
            photos: samples.len(),
            mean: Scores::mean_of(&scores),
            classes: scores,
            coco,
            baselines,
        })
    }

    /// The objects of the classes that the data set has.
    fn found(&self, prediction: &Prediction) -> Vec<Found> {
        let found = |object: &Object| {
            let outline = match object.oriented_box().map(|row| row.map(f64::from)) {
                Some([x, y, width, height, degrees]) => {
                    Outline { centre: [x, y], size: [width, height], degrees }
                }
                None => Outline::upright(object.bounds().map(f64::from)),
            };
            Some(Found {
                class: *self.matching.classes.get(&object.class_id())?,
                outline,
                score: object.score(),
            })
        };
        prediction.objects().iter().filter_map(found).collect()
    }
}

fn class_map(prediction: &Prediction) -> &[u32] {
    prediction.class_map().unwrap_or_default()
}

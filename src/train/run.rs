//! A training run, from its options to its model.

use super::devices::Replicas;
use super::evaluate::Scorer;
use super::event::Listener;
use super::fit::Loop;
use super::folder::{self, Folder};
use super::matching::Matching;
use super::records::RunRecords;
use super::selection;
use super::settings::Settings;
use super::training_set::TrainingSet;
use super::{Event, OP, TrainOptions, bad_option, choice, scenes, start};
use crate::data::{Class, Dataset, Sample, Task, parallel};
use crate::models::config::Description;
use crate::models::file::{Entries, ModelFile, entries_of};
use crate::models::{Architecture, Trunk};
use crate::vision::trained::Trained;
use crate::vision::{Form, Predictor, PredictorOptions};
use crate::{Gpu, Result};

/// Trains a model, and gives it with its last weights. An error from `on_event` ends the run, and
/// leaves its last checkpoint.
///
/// It reads every photo before the first step. It validates on `val`, or else on about a fifth of
/// the photos, which it then does not train on. Those are chosen by their names, so they stay the
/// same as others are added. On one device, the same options and data give the same weights, bit
/// for bit.
///
/// A step is skipped with a note if its loss or gradient is not finite, or if its loss is over 25
/// times the first. Five in a row end the run with an error. Only weights that have just given a
/// sound loss are saved, so the run can resume with a lower learning rate.
pub fn train(
    gpu: &Gpu,
    options: &TrainOptions,
    mut on_event: impl FnMut(Event<'_>) -> Result<()>,
) -> Result<Predictor> {
    options.check()?;
    let listener = &mut Listener(&mut on_event);
    let (folder, earlier) = options
        .out
        .as_ref()
        .map(|out| Folder::open(out, options.resume, listener))
        .transpose()?
        .unzip();
    let earlier = earlier.flatten();
    let resumed = earlier.as_ref().map(|file| choice::resumed(file, options)).transpose()?;
    let from = options.start_from.as_ref().filter(|_| earlier.is_none());
    let from = from.map(|path| ModelFile::open(OP, path)).transpose()?;
    let start = from.as_ref().map(ModelFile::own_description).transpose()?.flatten();

    let architecture = resumed.as_ref().map(|own| own.architecture).or(options.model);
    let (dataset, mut entries) =
        open_data(options, architecture, start.as_ref(), earlier.as_ref(), listener)?;
    let has_data = entries.contains_key("--data");
    let (training, validation) =
        selection::for_training(&dataset, earlier.as_ref().map(ModelFile::entries));
    if training.is_empty() {
        return Err(bad_option(
            "the data set has no photo to train on: all are in its other splits",
        ));
    }
    let description = match resumed {
        Some(own) => own,
        None => {
            let trunk = has_data.then(|| trunk(options, from.as_ref())).transpose()?;
            choice::fitting(&dataset, &training, trunk, start, options)?
        }
    };
    let classes = model_classes(&description, &dataset)?;
    entries.extend(entries_of(&description));
    entries.extend([selection::trace(&training, earlier.as_ref().map(ModelFile::entries))]);
    entries.insert("training set".into(), selection::fingerprint(&dataset, &training));

    let mut settings = Settings::new(earlier.as_ref(), entries);
    let training_set =
        TrainingSet::new(&description, &training, &classes, settings.augmentation(options)?)?;
    let (plan, devices) =
        settings.plan(options, &description, [training_set.examples(), validation.1.len()])?;
    let frozen = settings.frozen(options, &description)?;
    let Settings { entries, notes, .. } = settings;
    notes.iter().try_for_each(|note| listener.note(note))?;
    let losses = earlier
        .as_ref()
        .map_or(Ok(Vec::new()), |file| earlier_losses(file, &entries, plan.steps, listener))?;
    if has_data {
        check_photos(&[&training[..], &validation.1].concat(), listener)?;
    }

    let replicas = Replicas::new(gpu, &description, devices, plan.seed)?;
    let mut optimizer =
        start::optimizer(replicas.parameters(), &description, frozen, plan.learning_rate)?;
    match earlier.and_then(|file| file.checkpoint) {
        Some(checkpoint) => checkpoint.resume(&mut optimizer)?,
        None => start::load(replicas.parameters(), &description, from.as_ref(), options, listener)?,
    }
    drop(from);
    let (steps, batch, done, adapter) = (plan.steps, plan.batch, losses.len(), &gpu.adapter().name);
    listener.note(format_args!("model: {description}"))?;
    if has_data {
        listener.note(format_args!(
            "training on {} photos, and validating on {} ({})",
            training.len(),
            validation.1.len(),
            validation.0
        ))?;
    }
    listener.note(format_args!(
        "{steps} steps of {batch} examples, from step {done}, on {devices} × {adapter}"
    ))?;
    if folder.is_none() {
        listener.note("with no --out, the model will not be saved")?;
    }

    let model = Predictor::of_trained(
        Trained::new(gpu, replicas.network(), entries.clone()),
        &PredictorOptions::new(),
    );
    let fingerprint = selection::fingerprint(&dataset, &validation.1);
    let mut checkpointer = RunRecords {
        best: folder.as_ref().and_then(|folder| folder.best_score(&fingerprint)),
        scorer: has_data.then(|| Scorer::new(&model, &dataset)).transpose()?,
        saved: (done > 0).then_some(done),
        folder: folder.as_ref(),
        parameters: replicas.parameters(),
        entries,
        validation,
        fingerprint,
    };
    let mut training =
        Loop { plan: &plan, training_set: &training_set, replicas: &replicas, optimizer, losses };
    let outcome = training.run(&mut checkpointer, listener);
    let plotted = folder.as_ref().map_or(Ok(()), |folder| folder.plot(&training.losses));
    if let (Err(_), Some(folder), Some(step)) = (&outcome, &folder, checkpointer.saved) {
        let path = folder.last();
        let _ = listener.note(format_args!(
            "The last good checkpoint is {}, from step {step}; --resume continues it.",
            path.display()
        ));
    }
    outcome.and(plotted).map(|()| model)
}

/// The photos or the generated scenes, and the entries that say which.
fn open_data(
    options: &TrainOptions,
    architecture: Option<Architecture>,
    start: Option<&Description>,
    earlier: Option<&ModelFile>,
    listener: &mut Listener<'_>,
) -> Result<(Dataset, Entries)> {
    let (path, mut reading) = selection::place(
        options.data.as_deref(),
        &options.reading,
        earlier.map(ModelFile::entries),
    );
    if let Some(file) =
        earlier.filter(|file| file.entries().contains_key("--data") != path.is_some())
    {
        return Err(file.error(
            "was trained on generated scenes, not on photos; start in another --out with --start-from",
        ));
    }
    let Some(path) = path else {
        if reading.split.is_some() || options.trunk.is_some() || options.weights.is_some() {
            return Err(bad_option("--split, --trunk and --weights need --data"));
        }
        listener.note("with no --data, it trains on generated scenes")?;
        let architecture = architecture.or(start.map(|own| own.architecture));
        return Ok((
            scenes::dataset(architecture.unwrap_or(Architecture::FasterRcnn)),
            Entries::new(),
        ));
    };
    reading.task = architecture.map(Architecture::task).or(reading.task);
    // The model of `--start-from` goes on with its own task, if the labels serve for that.
    let inherited = start
        .filter(|_| reading.task.is_none())
        .map(|own| reading.clone().task(own.architecture.task()));
    let inherited = inherited.and_then(|reading| Dataset::open_with(&path, &reading).ok());
    let dataset = inherited.map_or_else(|| Dataset::open_with(&path, &reading), Ok)?;
    listener.note(&dataset)?;
    let whole = std::path::absolute(&path).unwrap_or(path).to_string_lossy().into();
    let mut entries =
        Entries::from([("--data".into(), whole), ("--format".into(), dataset.format.to_string())]);
    if let Some(split) = reading.split {
        selection::named(&dataset, &split)?;
        entries.insert("--split".into(), split);
    }
    Ok((dataset, entries))
}

/// The one that was chosen, or else the one in a file that was given.
fn trunk(options: &TrainOptions, from: Option<&ModelFile>) -> Result<Trunk> {
    let weights = options.weights.as_ref().map(|path| ModelFile::open(OP, path)).transpose()?;
    Ok(options
        .trunk
        .or(from.into_iter().chain(&weights).find_map(ModelFile::trunk))
        .unwrap_or_default())
}

/// Each of the data set's classes, with its place among the model's.
fn model_classes<'a>(
    description: &Description,
    dataset: &'a Dataset,
) -> Result<Vec<(&'a Class, Option<usize>)>> {
    let (numbers, is_map) = (description.numbers(), dataset.task == Task::ClassMaps);
    let names = numbers.iter().copied().zip(description.classes.clone()).collect();
    let matching =
        Matching::new(&names, None, if is_map { Form::ClassMap } else { Form::List }, dataset)?;
    let place = |class: usize| {
        let number = matching.number(class)?;
        numbers.iter().position(|&own| own == number)
    };
    let classes = Vec::from_iter(dataset.classes.iter().zip((0..).map(place)));
    match classes.iter().find(|(class, place)| {
        class.count > 0 && place.is_none() && (!is_map || class.id.is_some())
    }) {
        Some((class, _)) => Err(bad_option(format!(
            "cannot resume: the model has no class {:?}. Start in another --out with --start-from, which makes room for it",
            class.name
        ))),
        None => Ok(classes),
    }
}

fn earlier_losses(
    file: &ModelFile,
    entries: &Entries,
    steps: usize,
    listener: &mut Listener<'_>,
) -> Result<Vec<f32>> {
    let losses = folder::losses(file)?;
    if losses.len() > steps {
        return Err(bad_option(format!(
            "cannot resume: {} steps are done, more than {steps}",
            losses.len()
        )));
    }
    if file.version() != Some("1")
        && file.entries().get("training set") != entries.get("training set")
    {
        listener.note(
            "the training photos or their labels have changed; the run goes on with the new ones",
        )?;
    }
    if losses.len() == steps {
        listener.note("the run is at its end; more --steps or --epochs extend it")?;
    }
    Ok(losses)
}

/// Reads every photo through, so that a damaged one does not end a run that is hours old.
fn check_photos(samples: &[&Sample], listener: &mut Listener<'_>) -> Result<()> {
    let mut done = 0;
    samples.chunks(64).try_for_each(|part| {
        done += parallel::map(part, |sample| sample.photo().map(drop))?.len();
        listener.progress("checking", done, samples.len())
    })
}

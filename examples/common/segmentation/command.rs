//! What a segmenter's command line does.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use inbounds::Tensor;
use inbounds::nn::{Parameters, Pass};
use inbounds::vision::PictureFile;

use super::data::{DataSet, Example};
use super::lesson::Lesson;
use super::mask::IGNORED;
use super::model::{Description, Model, colours};
use super::score::Confusion;
use super::{Input, Segmenter, mask, report, scenes};
use crate::common::{notice, photo};
use crate::training::arguments::{Arguments, Mode};
use crate::training::run::{Defaults, Run};
use crate::training::trained::Trained;
use crate::training::trunk::{Form, Normalisation};
use crate::training::{devices, progress, say};

const ON_SCENES: Defaults = Defaults { steps: 400, epochs: 0, batch: 4, learning_rate: 3e-3 };
const ON_PHOTOS: Defaults = Defaults { steps: 300, epochs: 10, batch: 4, learning_rate: 2e-3 };
/// How many of the scored photos are drawn.
const PICTURES: usize = 6;

pub fn run<S: Segmenter>(arguments: &Arguments, stdout: &mut dyn Write) -> Result<()> {
    let (model, data) = match arguments.mode() {
        Mode::FullSize => return S::step_at_full_size(stdout),
        Mode::Predict(path) => return predict(&open::<S>(path)?, arguments, stdout),
        Mode::Train => train::<S>(arguments)?,
        Mode::Score(path) => {
            let (model, split) = (open::<S>(path)?, arguments.split.as_deref());
            let data = match (&arguments.data, model.description.form) {
                (Some(root), _) => DataSet::open_to_score(root, split, &model.description.labels)?,
                (None, Form::Small) => generated(split)?,
                (None, _) => {
                    bail!("add --predict PHOTO to use the model, or --data DIR to score it")
                }
            };
            (model, data)
        }
    };
    notice!("scoring {} {} images", data.scored.len(), data.scored_name);
    score(&model, &data.scored, arguments.out.as_deref(), stdout)
}

pub fn train<S: Segmenter>(arguments: &Arguments) -> Result<(Model<S>, DataSet)> {
    let mut run = Run::start(arguments, S::NAME)?;
    let (form, data, defaults) = match run.data() {
        Some(root) => (Form::Pretrained, DataSet::open(root, run.split())?, ON_PHOTOS),
        None => (Form::Small, generated(run.split())?, ON_SCENES),
    };
    notice!("training on {} images, with the labels {:?}", data.training.len(), data.labels);
    let description = Description::new(form, data.labels.clone());
    run.fix("training set", data.fingerprint())?;
    run.describe(&description)?;
    let lesson = Lesson::<S>::new(&description, &data.training, arguments.weights.as_deref());
    Ok((run.train(&lesson, defaults)?, data))
}

/// Scores the model and its baselines at the photos' own sizes, and draws the first few into `out`.
pub fn score<S: Segmenter>(
    model: &Model<S>,
    examples: &[Example],
    out: Option<&Path>,
    stdout: &mut dyn Write,
) -> Result<()> {
    let paths: Vec<_> = examples.iter().take(PICTURES).map(Example::path).collect();
    let pictures =
        out.map_or(Ok(Vec::new()), |out| PictureFile::in_folder(out, &paths, ".comparison.png"))?;
    let blank = || Confusion::new(&model.description.labels);
    let (mut own, mut baselines) = (blank(), BTreeMap::new());
    let bar = progress::bar("scoring", examples.len());
    for (index, example) in bar.wrap_iter(examples.iter().enumerate()) {
        let (photo, truth) = example.load()?;
        let input = model.input(&photo)?;
        for (name, logits) in model.segmenter.baselines(&input)? {
            let predicted = model.label_map(&logits, &photo)?;
            baselines.entry(name).or_insert_with(blank).add(&truth, &predicted);
        }
        let logits = model.segmenter.logits(&input, Pass::inference())?;
        let predicted = model.label_map(&logits, &photo)?;
        own.add(&truth, &predicted);
        if let Some(file) = pictures.get(index) {
            file.save(&report::side_by_side(&photo, &truth, &predicted)?)?;
        }
    }
    drop(bar);
    for (label, iou) in own.by_label() {
        say(stdout, format_args!("IoU {iou:.4}  label {label}"))?;
    }
    for (name, confusion) in baselines {
        say(stdout, format_args!("{name}: mean IoU {:.4}", confusion.mean()))?;
    }
    say(stdout, format_args!("mean IoU {:.4}", own.mean()))
}

/// A generated scene of this height and width, and its true classes, spread over `classes`.
pub fn full_size_batch([height, width]: [usize; 2], classes: usize) -> Result<(Input, Tensor)> {
    let (gpu, (photo, map)) = (devices::get(0)?, scenes::paint(0, [width as u32, height as u32]));
    let class = |&label: &u8| match label {
        IGNORED => label.into(),
        _ => i32::from(label) * (classes as i32 - 1) / 3,
    };
    let truth: Vec<_> = map.iter().map(class).collect();
    let colours = colours(&gpu, &photo)?;
    let features = vec![Normalisation::IMAGENET.apply(&colours)?];
    Ok((Input { colours, features }, Tensor::from_slice(&gpu, [1, height, width], &truth)?))
}

fn generated(split: Option<&str>) -> Result<DataSet> {
    ensure!(split.is_none(), "--split needs --data");
    Ok(scenes::data_set())
}

fn open<S: Segmenter>(path: &Path) -> Result<Model<S>> {
    let trained = Trained::open(path, S::NAME)?;
    let description = trained.description()?;
    let parameters = Parameters::new(&devices::get(0)?, 0);
    let model = Model::new(&parameters, &description)?;
    trained.load(&parameters)?;
    Ok(model)
}

/// A photo that fails does not stop the others.
fn predict<S: Segmenter>(
    model: &Model<S>,
    arguments: &Arguments,
    stdout: &mut dyn Write,
) -> Result<()> {
    let Arguments { predict: paths, json, out, .. } = arguments;
    let files = match out {
        Some(out) => PictureFile::in_folder(out, paths, ".png")?,
        None => {
            notice!("with no --out, the label maps will not be saved");
            Vec::new()
        }
    };
    let mut failures = 0;
    for (index, path) in paths.iter().enumerate() {
        let file = files.get(index).map(|file| file.path());
        let outcome = photo::open(path).and_then(|photo| {
            let map = model.segment(&photo).with_context(|| path.display().to_string())?;
            file.map_or(Ok(()), |file| mask::save(&map, file)).map(|()| map)
        });
        match outcome {
            Ok(map) if *json => say(stdout, report::json(path, &map, file))?,
            Ok(map) => say(stdout, report::text(path, &map, file))?,
            Err(error) => {
                notice!("error: {error:#}");
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "{failures} of {} photos failed", paths.len());
    Ok(())
}

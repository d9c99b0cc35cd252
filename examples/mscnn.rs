//! MS-CNN: heads at four strides propose boxes, and each is pooled with its surroundings.
//!
//!     cargo run --release --example mscnn -- --data VOC2007 --out run

use std::io::{ErrorKind, Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use inbounds::data::{DataOptions, Format};
use inbounds::models::Architecture::Mscnn;
use inbounds::train::{EvalOptions, Event, TrainOptions, evaluate, full_size_step, train};
use inbounds::vision::{Object, Photo, PictureFile, Predictor, PredictorOptions};
use serde_json::json;

/// Trains MS-CNN, scores it, and finds objects with it.
#[derive(Parser)]
#[command(group = clap::ArgGroup::new("training").multiple(true))]
struct Arguments {
    /// Labelled photos to train on or to score [default: generated scenes]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The split of them to score [default: test, or else val]
    #[arg(long, value_name = "NAME")]
    split: Option<String>,
    /// Where to write the checkpoint and pictures [default: write nothing]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Do not train, but use this model: on the photos of --predict, or else to score it
    #[arg(long, value_name = "FILE", conflicts_with = "training")]
    checkpoint: Option<PathBuf>,
    /// Photos to use the model on
    #[arg(long, num_args = 1.., requires = "checkpoint", conflicts_with_all = ["data", "split"])]
    predict: Vec<PathBuf>,
    /// Print one line of JSON for each of them
    #[arg(long, requires = "predict", conflicts_with_all = ["data", "split", "training"])]
    json: bool,
    /// Time one training step of the published system at its real size, with random weights
    #[arg(long, conflicts_with_all = ["data", "split", "out", "checkpoint", "training"])]
    full_size: bool,
    /// ResNet-18 as a safetensors file [default: download it once]
    #[arg(long, value_name = "FILE", requires = "data", group = "training")]
    weights: Option<PathBuf>,
    /// Continue the run in --out, with the arguments that it had
    #[arg(long, requires = "out", group = "training")]
    resume: bool,
    #[arg(long, group = "training", help = "Split each batch over this many devices")]
    devices: Option<usize>,
    #[arg(long, group = "training", help = "Decides the first weights and all that is random")]
    seed: Option<u64>,
    #[arg(long, group = "training", help = "How many steps to train for in all")]
    steps: Option<usize>,
    #[arg(long, group = "training", help = "The same, in passes over the training set")]
    epochs: Option<usize>,
    #[arg(long, group = "training", help = "The examples in a step, on all devices together")]
    batch: Option<usize>,
    #[arg(long, group = "training", visible_alias = "lr", help = "The rate at its highest")]
    learning_rate: Option<f64>,
    #[arg(long, default_value_t = 10, help = "The seconds between checkpoints")]
    save_every: u64,
}

fn main() -> Result<()> {
    let (args, gpu) = (Arguments::parse(), inbounds::Gpu::new()?);
    if args.full_size {
        return say(full_size_step(&gpu, Mscnn, None)?);
    }
    let reading = DataOptions::new().prefer_formats([Format::Voc, Format::Dota]);
    let reading = args.split.iter().fold(reading, DataOptions::split);
    let log = |event: Event<'_>| {
        let _ = event.line().map(|line| writeln!(stderr(), "{line}"));
        Ok(())
    };
    let model = match &args.checkpoint {
        Some(path) => Predictor::open_with(&gpu, path, &PredictorOptions::new().min_score(0.01))?,
        None => {
            let options = TrainOptions::new().model(Mscnn).seed(args.seed);
            let options = options.steps(args.steps).epochs(args.epochs).batch(args.batch);
            let options = options.learning_rate(args.learning_rate).devices(args.devices);
            let options = options.save_every(Duration::from_secs(args.save_every));
            let options = args.weights.iter().fold(options, TrainOptions::weights);
            let options = args.out.iter().fold(options.resume(args.resume), TrainOptions::out);
            let options = args.data.iter().fold(options, TrainOptions::data);
            train(&gpu, &options.data_options(reading.clone()), log)?
        }
    };
    let is_own = model.config().is_some_and(|own| own.architecture() == Mscnn);
    ensure!(is_own, "the checkpoint holds another model: {model}");
    if !args.predict.is_empty() {
        return predict_all(&model, &args);
    }
    let options = EvalOptions::new().data_options(reading).min_score(0.01);
    let options = args.data.iter().fold(options, EvalOptions::data);
    let scores = evaluate(&model, &args.out.iter().fold(options, EvalOptions::out), log)?;
    for class in &scores.classes {
        say(format!("AP {:.4}  {}", class.score, class.name))?;
    }
    say(format!("mAP@0.5 {:.4}", scores.mean))
}

/// A photo that fails does not stop the others.
fn predict_all(model: &Predictor, Arguments { predict, out, json, .. }: &Arguments) -> Result<()> {
    let files = out.as_ref().map(|out| PictureFile::in_folder(out, predict, ".detections.png"));
    let (files, mut failures) = (files.transpose()?.unwrap_or_default(), 0);
    for (index, path) in predict.iter().enumerate() {
        if let Err(error) = detect(model, path, files.get(index), *json) {
            let _ = writeln!(stderr(), "error: {error:#}");
            failures += 1;
        }
    }
    ensure!(failures == 0, "{failures} of {} photos failed", predict.len());
    Ok(())
}

fn detect(model: &Predictor, path: &Path, file: Option<&PictureFile>, json: bool) -> Result<()> {
    let photo = Photo::open(path)?;
    let all = model.predict(&photo)?;
    let mut sure = all.clone();
    sure.retain(|object| object.score() >= 0.5);
    file.map(|file| file.save(&sure.draw(&photo)?)).transpose()?;
    if json {
        let entry =
            |o: &Object| json!({ "box": o.bounds(), "class": o.name(), "score": o.score() });
        let found = Vec::from_iter(all.objects().iter().map(entry));
        return say(json!({ "photo": path.to_string_lossy(), "detections": found }));
    }
    let count = sure.objects().len();
    say(format!("{}: {count} object{}", path.display(), if count == 1 { "" } else { "s" }))?;
    sure.objects().iter().try_for_each(|object| {
        let row = object.bounds().map(|value| format!("{value:.0}")).join(",");
        say(format!("  {row:<24} {:.3}  {}", object.score(), object.name()))
    })
}

/// A reader that has left, as `head` does, is no error.
fn say(text: impl ToString) -> Result<()> {
    let text = text.to_string().replace(|c: char| c.is_control() && c != '\n', "?");
    match writeln!(stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

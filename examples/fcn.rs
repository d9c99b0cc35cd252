//! A fully convolutional network, which gives each pixel of a photo a class.
//!
//!     cargo run --release --example fcn -- --data VOC2012 --out run

use std::io::{ErrorKind, Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use inbounds::data::{DataOptions, Format};
use inbounds::models::Architecture::Fcn;
use inbounds::train::{EvalOptions, Event, TrainOptions, evaluate, full_size_step, train};
use inbounds::vision::{Photo, PictureFile, Predictor};
use serde_json::json;

/// Trains FCN, scores it, and labels pixels with it.
#[derive(Parser)]
#[command(group = clap::ArgGroup::new("training").multiple(true))]
struct Arguments {
    /// Labelled photos to train on or to score [default: generated scenes]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The split of them to score [default: val, or else test]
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
        return say(full_size_step(&gpu, Fcn, None)?);
    }
    let reading = DataOptions::new().prefer_formats([Format::Masks]);
    let reading = args.split.iter().fold(reading, DataOptions::split);
    let log = |event: Event<'_>| {
        let _ = event.line().map(|line| writeln!(stderr(), "{line}"));
        Ok(())
    };
    let model = match &args.checkpoint {
        Some(path) => Predictor::open(&gpu, path)?,
        None => {
            let options = TrainOptions::new().model(Fcn).seed(args.seed);
            let options = options.steps(args.steps).epochs(args.epochs).batch(args.batch);
            let options = options.learning_rate(args.learning_rate).devices(args.devices);
            let options = options.save_every(Duration::from_secs(args.save_every));
            let options = args.weights.iter().fold(options, TrainOptions::weights);
            let options = args.out.iter().fold(options.resume(args.resume), TrainOptions::out);
            let options = args.data.iter().fold(options, TrainOptions::data);
            train(&gpu, &options.data_options(reading.clone()), log)?
        }
    };
    let is_own = model.config().is_some_and(|own| own.architecture() == Fcn);
    ensure!(is_own, "the checkpoint holds another model: {model}");
    if !args.predict.is_empty() {
        return predict_all(&model, &args);
    }
    let options = EvalOptions::new().data_options(reading).prefer_validation(true);
    let options = args.data.iter().fold(options, EvalOptions::data);
    let scores = evaluate(&model, &args.out.iter().fold(options, EvalOptions::out), log)?;
    for class in &scores.classes {
        say(format!("IoU {:.4}  label {}", class.score, class.id.unwrap_or_default()))?;
    }
    say(format!("mean IoU {:.4}", scores.mean))
}

/// A photo that fails does not stop the others.
fn predict_all(model: &Predictor, Arguments { predict, out, json, .. }: &Arguments) -> Result<()> {
    if out.is_none() {
        let _ = writeln!(stderr(), "with no --out, the label maps will not be saved");
    }
    let files = out.as_ref().map(|out| PictureFile::in_folder(out, predict, ".png"));
    let (files, mut failures) = (files.transpose()?.unwrap_or_default(), 0);
    for (index, path) in predict.iter().enumerate() {
        if let Err(error) = segment(model, path, files.get(index), *json) {
            let _ = writeln!(stderr(), "error: {error:#}");
            failures += 1;
        }
    }
    ensure!(failures == 0, "{failures} of {} photos failed", predict.len());
    Ok(())
}

fn segment(model: &Predictor, path: &Path, file: Option<&PictureFile>, json: bool) -> Result<()> {
    let found = model.predict(&Photo::open(path)?)?;
    file.map(|file| file.save_class_map(&found)).transpose()?;
    let areas = found.objects().iter().filter_map(|own| Some((own.class_id(), own.mask()?.area())));
    let (areas, [height, width]) = (std::collections::BTreeMap::from_iter(areas), found.size());
    if json {
        let labels = areas.iter().map(|(label, area)| json!({ "label": label, "pixels": area }));
        return say(json!({
            "photo": path.to_string_lossy(), "width": width, "height": height,
            "labels": Vec::from_iter(labels), "label_map": file.map(|f| f.path().to_string_lossy()),
        }));
    }
    let percent = |area: usize| 100.0 * area as f64 / (height * width) as f64;
    let shares = areas.iter().map(|(label, &area)| format!("label {label} {:.1}%", percent(area)));
    let file = file.map_or(String::new(), |file| format!(", in {:?}", file.path()));
    say(format!("{path:?}: {}{file}", Vec::from_iter(shares).join(", ")))
}

/// A reader that has left, as `head` does, is no error.
fn say(text: impl ToString) -> Result<()> {
    let text = text.to_string().replace(|c: char| c.is_control() && c != '\n', "?");
    match writeln!(stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

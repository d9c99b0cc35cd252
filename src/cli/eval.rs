//! `inbounds eval`: scores a model on labelled photos.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::train::{ClassScore, EvalOptions, Scores, evaluate};
use crate::vision::Predictor;
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::cli::console::{plain, print_line, print_notice};
use crate::cli::data_flags::{DATA_HELP, Reading};
use crate::cli::device::DeviceOptions;
use crate::cli::predict::ModelFlags;
use crate::cli::progress;

#[derive(clap::Args)]
#[command(mut_arg("min_score", |flag| flag.help("Count the boxes that score above this [default: 0.001]")))]
#[command(mut_arg("range", |flag| flag.hide(true)))]
pub struct Arguments {
    /// A checkpoint, a state dict or an ONNX model, which gives boxes or a class map
    model: PathBuf,
    #[arg(help = DATA_HELP)]
    data: PathBuf,
    /// The split to score, or `all` [default: test, or else val]
    #[arg(long, value_name = "NAME")]
    split: Option<String>,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    /// Draw the first six photos into DIR, with the truth beside the prediction
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    device: DeviceOptions,
    #[command(flatten)]
    flags: ModelFlags,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    progress::take_notices();
    let Arguments { model, data, split, out, reading, device, flags, .. } = arguments;
    ensure!(flags.preparation.range.is_none(), "labelled photos are read with no --range");
    let predictor =
        Predictor::open_with(&device.open()?, model, &flags.options()?).map_err(plain)?;
    print_notice(&format!("{}: {predictor}", model.display()));
    let reading = split.iter().fold(reading.options(), |own, name| own.split(name));
    let options =
        out.iter().fold(EvalOptions::new().data(data).data_options(reading), EvalOptions::out);
    let scores = evaluate(&predictor, &options, progress::show);
    progress::clear();
    match (scores.map_err(plain)?, arguments.json) {
        (scores, true) => print_line(&json_of(&scores).to_string())?,
        (scores, false) => scores.to_string().lines().try_for_each(print_line)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn json_of(Scores { split, photos, classes, mean, coco, .. }: &Scores) -> Value {
    let class = |ClassScore { name, score, coco: own, .. }: &ClassScore| match coco {
        Some(_) => (name.clone(), json!({ "AP@0.5": score, "AP@[.5:.95]": own })),
        None => (name.clone(), json!({ "IoU": score })),
    };
    let mut all = json!({ "split": split, "photos": photos, "classes": Value::from_iter(classes.iter().map(class)) });
    all[if coco.is_some() { "mAP@0.5" } else { "mean IoU" }] = json!(mean);
    if let Some(coco) = coco {
        all["mAP@[.5:.95]"] = json!(coco.ap);
        all["coco"] = json!({
            "AP50": coco.ap50, "AP75": coco.ap75, "small": coco.small, "medium": coco.medium, "large": coco.large,
        });
    }
    all
}

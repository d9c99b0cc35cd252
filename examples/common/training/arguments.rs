//! The command line of an example that trains.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;

const TRAINING_ONLY: [&str; 8] =
    ["weights", "resume", "devices", "seed", "steps", "epochs", "batch", "learning_rate"];

#[derive(clap::Args)]
pub struct Arguments {
    /// Train on this data set, over the pretrained ResNet-18 [default: generated scenes]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,

    /// The split of the data set to score, such as val
    #[arg(long, value_name = "NAME")]
    pub split: Option<String>,

    /// ResNet-18 as a safetensors file [default: download timm/resnet18.a1_in1k once]
    #[arg(long, value_name = "FILE", requires = "data")]
    pub weights: Option<PathBuf>,

    /// Where to write checkpoint.safetensors, loss.png and pictures [default: write nothing]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,

    /// Continue the run in --out, with the arguments that it had
    #[arg(long, requires = "out")]
    pub resume: bool,

    /// Do not train, but use this model: on the photos of --predict, or else to score it
    #[arg(long, value_name = "FILE", conflicts_with_all = TRAINING_ONLY)]
    pub checkpoint: Option<PathBuf>,

    /// JPEG, PNG, WebP, BMP or TIFF files to use the model on
    #[arg(long, value_name = "PHOTO", num_args = 1.., requires = "checkpoint")]
    #[arg(conflicts_with_all = ["data", "split", "full_size"], conflicts_with_all = TRAINING_ONLY)]
    pub predict: Vec<PathBuf>,

    /// Print one line of JSON for each photo of --predict
    #[arg(long, requires = "predict")]
    #[arg(conflicts_with_all = ["data", "split", "full_size"], conflicts_with_all = TRAINING_ONLY)]
    pub json: bool,

    /// Time one training step of the real architecture at its real size, with random weights
    #[arg(long, conflicts_with_all = TRAINING_ONLY)]
    #[arg(conflicts_with_all = ["data", "split", "out", "checkpoint"])]
    pub full_size: bool,

    /// Split each batch over this many devices, which share adapters if there are too few
    #[arg(long, value_name = "N", value_parser = count(64))]
    pub devices: Option<usize>,

    /// Decides the first weights, the order of the examples and their augmentation [default: 0]
    #[arg(long)]
    pub seed: Option<u64>,

    /// How many steps to train for in all
    #[arg(long, value_name = "N", value_parser = count(5_000_000))]
    pub steps: Option<usize>,

    /// The same, in passes over the training set
    #[arg(long, value_name = "N", value_parser = count(100_000), conflicts_with = "steps")]
    pub epochs: Option<usize>,

    /// The examples in a step, on all devices together
    #[arg(long, value_name = "N", value_parser = count(4096))]
    pub batch: Option<usize>,

    /// The highest learning rate, between the warm-up and the decay
    #[arg(long, value_name = "RATE", visible_alias = "lr", value_parser = rate)]
    pub learning_rate: Option<f64>,

    /// The time between checkpoints
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    pub save_every: u64,
}

/// What the arguments ask for. The paths are checkpoints.
pub enum Mode<'a> {
    Train,
    Score(&'a Path),
    Predict(&'a Path),
    FullSize,
}

impl Arguments {
    pub fn mode(&self) -> Mode<'_> {
        match &self.checkpoint {
            Some(path) if self.predict.is_empty() => Mode::Score(path),
            Some(path) => Mode::Predict(path),
            None if self.full_size => Mode::FullSize,
            None => Mode::Train,
        }
    }
}

fn count(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

fn rate(text: &str) -> Result<f64> {
    let rate: f64 = text.parse()?;
    ensure!(rate > 0.0 && (rate as f32).is_finite(), "it must be a finite number above 0");
    Ok(rate)
}

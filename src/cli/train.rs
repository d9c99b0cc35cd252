//! `inbounds train`: trains a model on labelled photos.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use crate::models::{Architecture, Trunk};
use crate::train::{Event, Flips, TrainOptions, train};
use anyhow::{Result, ensure};

use crate::cli::console::{plain, print_line, say};
use crate::cli::data_flags::{DATA_HELP, Reading, parse};
use crate::cli::device::DeviceOptions;
use crate::cli::progress;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(help = DATA_HELP, required_unless_present = "resume")]
    data: Option<PathBuf>,
    /// Where to write checkpoint.safetensors, best.safetensors and pictures
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// faster-rcnn, mscnn, rrpn, fcn or crf-rnn [default: the labels choose]
    #[arg(long, value_parser = parse::<Architecture>)]
    model: Option<Architecture>,
    /// resnet18, resnet34 or resnet50 [default: resnet18]
    #[arg(long, value_parser = parse::<Trunk>)]
    trunk: Option<Trunk>,
    /// Start from the layers that fit in a checkpoint or a state dict, as safetensors. The model is
    /// that file's, unless --model or --trunk says otherwise
    #[arg(long, value_name = "FILE")]
    start_from: Option<PathBuf>,
    /// Continue the run in --out, with the arguments that it had
    #[arg(long)]
    resume: bool,
    /// The trunk's weights as safetensors [default: download them once]
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    /// Split each batch over this many devices, on adapters of one kind. If there are too few,
    /// they are shared, and each device has its own memory budget [default: 1]
    #[arg(long, value_name = "N")]
    devices: Option<usize>,
    #[command(flatten)]
    device: DeviceOptions,
    /// The time between checkpoints [default: 60]
    #[arg(long, value_name = "SECONDS")]
    save_every: Option<u64>,

    /// The passes over the training photos in the whole run [default: 8 for boxes and 10 for masks,
    /// but at least 300 steps]
    #[arg(long, value_name = "N", help_heading = "Learning")]
    epochs: Option<usize>,
    /// The same, in steps
    #[arg(long, value_name = "N", help_heading = "Learning")]
    steps: Option<usize>,
    /// The photos in a step, on all devices together [default: 2 for boxes, 4 for masks]
    #[arg(long, value_name = "N", help_heading = "Learning")]
    batch: Option<usize>,
    /// AdamW's rate after the warm-up. It then falls to 0 along a cosine, and the trunk gets 0.3 of
    /// it [default: 0.001 for boxes, or 0.0002 over resnet50; 0.002 for masks]
    #[arg(long, value_name = "RATE", visible_alias = "lr", help_heading = "Learning")]
    learning_rate: Option<f64>,
    /// How many of the trunk's last stages learn, from 0 to 5. Its batch norms never do [default:
    /// all but the stem and layer1]
    #[arg(long, value_name = "N", help_heading = "Learning")]
    trainable_stages: Option<usize>,
    /// Decides the first weights, the order of the photos, their augmentation and the sampling of
    /// boxes [default: 0]
    #[arg(long, help_heading = "Learning")]
    seed: Option<u64>,

    /// The longest side at which the network sees a photo [default: the photos' own, up to 416 for
    /// boxes and 512 for masks; torchvision's 800 to 1333 for faster-rcnn over resnet50]
    #[arg(long, value_name = "PIXELS", help_heading = "Photos")]
    size: Option<usize>,
    /// Cut large photos into squares of this side, at their own scale, for a detector. They overlap
    /// by a quarter [default: 512 for rrpn on photos over 1024, or else none]
    #[arg(long, value_name = "PIXELS", help_heading = "Photos")]
    tile: Option<usize>,
    /// How photos are mirrored at random: none, horizontal, or both, as for photos from above
    /// [default: horizontal]
    #[arg(long, value_parser = parse::<Flips>, help_heading = "Photos")]
    flips: Option<Flips>,
    /// Shrink or enlarge each batch by up to this fraction [default: 0.2]
    #[arg(long, value_name = "FRACTION", help_heading = "Photos")]
    scale_jitter: Option<f64>,
    /// Change brightness, contrast and saturation by up to this fraction [default: 0.2]
    #[arg(long, value_name = "FRACTION", help_heading = "Photos")]
    color_jitter: Option<f64>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    progress::take_notices();
    let checkpoint = arguments.out.join("checkpoint.safetensors");
    let can_start = arguments.data.is_some() || checkpoint.exists();
    ensure!(
        can_start,
        "{} does not exist; name the labelled photos to start a run",
        checkpoint.display()
    );
    let mut last = None;
    let outcome = train(&arguments.device.open()?, &arguments.options(), |event| {
        if let Event::Validated { scores, .. } = event {
            last = Some(scores.clone());
        }
        progress::show(event)
    });
    progress::clear();
    outcome.map_err(plain)?;
    say!("the last weights are in {}", checkpoint.display())?;
    if let Some(scores) = last {
        say!("the best are in {}", arguments.out.join("best.safetensors").display())?;
        say!("the last weights on {} photos ({}):", scores.photos, scores.split)?;
        scores.to_string().lines().try_for_each(print_line)?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Arguments {
    fn options(&self) -> TrainOptions {
        let options = (TrainOptions::new().out(&self.out).resume(self.resume))
            .data_options(self.reading.options())
            .model(self.model)
            .trunk(self.trunk)
            .devices(self.devices)
            .save_every(self.save_every.map(Duration::from_secs))
            .epochs(self.epochs)
            .steps(self.steps)
            .batch(self.batch)
            .learning_rate(self.learning_rate)
            .trainable_stages(self.trainable_stages)
            .seed(self.seed)
            .size(self.size)
            .tile(self.tile)
            .flips(self.flips)
            .scale_jitter(self.scale_jitter)
            .color_jitter(self.color_jitter);
        let options = self.data.iter().fold(options, TrainOptions::data);
        let options = self.start_from.iter().fold(options, TrainOptions::start_from);
        self.weights.iter().fold(options, TrainOptions::weights)
    }
}

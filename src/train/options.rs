//! What the user may choose of a run.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Flips, bad_option};
use crate::Result;
use crate::data::DataOptions;
use crate::models::framing::Framing;
use crate::models::{Architecture, Pooling, Trunk};

pub const MOST_STEPS: usize = 5_000_000;

/// Options of [`train`](super::train). What is left alone, or given as `None`, is as in the run that
/// is resumed, or else as is usual. That is the same on every device.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TrainOptions {
    pub(super) data: Option<PathBuf>,
    pub(super) reading: DataOptions,
    pub(super) out: Option<PathBuf>,
    pub(super) resume: bool,
    pub(super) from: Option<PathBuf>,
    pub(super) weights: Option<PathBuf>,
    pub(super) architecture: Option<Architecture>,
    pub(super) trunk: Option<Trunk>,
    pub(super) pooling: Option<Pooling>,
    pub(super) baselines: bool,
    pub(super) trainable_stages: Option<usize>,
    pub(super) size: Option<usize>,
    pub(super) tile: Option<usize>,
    pub(super) flips: Option<Flips>,
    pub(super) scale_jitter: Option<f64>,
    pub(super) colour_jitter: Option<f64>,
    pub(super) steps: Option<usize>,
    pub(super) epochs: Option<usize>,
    pub(super) batch: Option<usize>,
    pub(super) learning_rate: Option<f64>,
    pub(super) seed: Option<u64>,
    pub(super) devices: Option<usize>,
    pub(super) save_every: Option<Duration>,
}

macro_rules! optional {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(self, $name: impl Into<Option<$type>>) -> Self {
            Self { $name: $name.into(), ..self }
        }
    )*};
}

impl TrainOptions {
    /// All as usual. With no [`data`](Self::data), a small model trains on shapes that are made up
    /// as it goes, which shows within minutes that a device can learn.
    pub fn new() -> Self {
        Self::default()
    }

    /// The labelled photos, as [`Dataset::open`](crate::data::Dataset::open) takes them.
    pub fn data(self, path: impl AsRef<Path>) -> Self {
        Self { data: Some(path.as_ref().into()), ..self }
    }

    /// How to read them. The [`architecture`](Self::architecture), if one is chosen, sets the task.
    pub fn data_options(self, reading: DataOptions) -> Self {
        Self { reading, ..self }
    }

    /// The folder for `checkpoint.safetensors`, `best.safetensors` and pictures. With none, nothing
    /// is written. One that holds a run, or is in use, is refused.
    pub fn out(self, folder: impl AsRef<Path>) -> Self {
        Self { out: Some(folder.as_ref().into()), ..self }
    }

    /// Continues the run in [`out`](Self::out), if there is one, to the weights that it would have
    /// had unbroken. Its labels may have been corrected since.
    pub fn resume(self, resume: bool) -> Self {
        Self { resume, ..self }
    }

    /// Starts from the layers that fit in a checkpoint or a state dict, as safetensors. The model
    /// is that file's, unless another is chosen.
    pub fn start_from(self, path: impl AsRef<Path>) -> Self {
        Self { from: Some(path.as_ref().into()), ..self }
    }

    /// A file of the ResNet's weights, in place of [`Trunk::pretrained`].
    pub fn weights(self, path: impl AsRef<Path>) -> Self {
        Self { weights: Some(path.as_ref().into()), ..self }
    }

    /// Has CRF-RNN train a twin with no CRF, for [`Scores::baselines`](super::Scores::baselines).
    pub fn baselines(self, baselines: bool) -> Self {
        Self { baselines, ..self }
    }

    optional! {
        /// Which system. By default the labels choose.
        architecture: Architecture,
        /// Which ResNet. The default is ResNet-18.
        trunk: Trunk,
        /// How Faster R-CNN pools a box.
        pooling: Pooling,
        /// How many of the ResNet's last stages learn: 0 for none, and 5 for all with the stem. By
        /// default all do but the stem and the first.
        trainable_stages: usize,
        /// The longest side at which the network sees a photo, from 32 to 8192.
        size: usize,
        /// Has a detector see squares of this side at the photo's own scale, for large photos.
        tile: usize,
        /// How photos are mirrored at random. The default is left to right.
        flips: Flips,
        /// A batch is shrunk or enlarged by up to this fraction, at most 0.5. The default is 0.2.
        scale_jitter: f64,
        /// Brightness, contrast and saturation change by up to this fraction. The default is 0.2.
        colour_jitter: f64,
        /// How many steps to train for in all.
        steps: usize,
        /// The same, in passes over the training photos.
        epochs: usize,
        /// The photos in a step, on all devices together.
        batch: usize,
        /// The highest learning rate, between the warm-up and the decay.
        learning_rate: f64,
        /// Decides the first weights, the order of the photos and their augmentation.
        seed: u64,
        /// Splits each batch over this many devices, which share adapters if there are too few.
        devices: usize,
        /// The time between checkpoints. The default is a minute.
        save_every: Duration,
    }

    pub(super) fn check(&self) -> Result<()> {
        let counts = [
            ("--steps", self.steps, 1..=MOST_STEPS),
            ("--epochs", self.epochs, 1..=100_000),
            ("--batch", self.batch, 1..=4096),
            ("--devices", self.devices, 1..=64),
            ("--trainable-stages", self.trainable_stages, 0..=5),
            ("--size", self.size, Framing::SIDES),
            ("--tile", self.tile, Framing::SIDES),
        ];
        for (name, given, range) in counts {
            if let Some(given) = given.filter(|given| !range.contains(given)) {
                return Err(bad_option(format!(
                    "{name} is {given}, but must be from {} to {}",
                    range.start(),
                    range.end()
                )));
            }
        }
        let is_past = |value: Option<f64>, most: f64| {
            value.is_some_and(|value| !(0.0..=most).contains(&value))
        };
        let faults = [
            (
                self.learning_rate == Some(0.0) || is_past(self.learning_rate, f32::MAX.into()),
                "--learning-rate must be a finite number above 0",
            ),
            (is_past(self.scale_jitter, 0.5), "--scale-jitter must be from 0 to 0.5"),
            (is_past(self.colour_jitter, 1.0), "--colour-jitter must be from 0 to 1"),
            (self.steps.and(self.epochs).is_some(), "give --steps or --epochs, not both"),
            (self.size.and(self.tile).is_some(), "give --size or --tile, not both"),
            (self.resume && self.out.is_none(), "--resume needs --out"),
        ];
        faults
            .into_iter()
            .find(|(is_so, _)| *is_so)
            .map_or(Ok(()), |(_, message)| Err(bad_option(message)))
    }
}

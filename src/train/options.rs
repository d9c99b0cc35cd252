//! What the user may choose of a run.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Flips, bad_option};
use crate::Result;
use crate::data::DataOptions;
use crate::models::framing::Framing;
use crate::models::{Architecture, Pooling, Trunk};

pub const MOST_STEPS: usize = 5_000_000;

/// Options of [`train`](super::train), named as the flags of `inbounds train`.
///
/// One that is not set, or is `None`, keeps its value in a resumed run, and otherwise takes its
/// default. The defaults are the same on every device.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TrainOptions {
    pub(super) data: Option<PathBuf>,
    pub(super) reading: DataOptions,
    pub(super) out: Option<PathBuf>,
    pub(super) resume: bool,
    pub(super) start_from: Option<PathBuf>,
    pub(super) weights: Option<PathBuf>,
    pub(super) model: Option<Architecture>,
    pub(super) trunk: Option<Trunk>,
    pub(super) pooling: Option<Pooling>,
    pub(super) baselines: bool,
    pub(super) trainable_stages: Option<usize>,
    pub(super) size: Option<usize>,
    pub(super) tile: Option<usize>,
    pub(super) flips: Option<Flips>,
    pub(super) scale_jitter: Option<f64>,
    pub(super) color_jitter: Option<f64>,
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
    /// The defaults. With no [`data`](Self::data), a small model trains from scratch on synthetic
    /// scenes, which shows within minutes that a device can learn. That run has its own steps,
    /// batch and learning rate, and no jitter.
    pub fn new() -> Self {
        Self::default()
    }

    /// The labelled photos, as [`Dataset::open`](crate::data::Dataset::open) takes them.
    pub fn data(self, path: impl AsRef<Path>) -> Self {
        Self { data: Some(path.as_ref().into()), ..self }
    }

    /// How to read them. The [`model`](Self::model), if one is chosen, sets the task.
    pub fn data_options(self, reading: DataOptions) -> Self {
        Self { reading, ..self }
    }

    /// The folder for the run's files. With none, nothing is written. One that is in use is
    /// refused, and so is one that holds a run that is not being resumed.
    ///
    /// | File | Holds |
    /// |---|---|
    /// | `best.safetensors` | The weights that scored best in validation, by mAP@\[.5:.95\] or mean IoU |
    /// | `checkpoint.safetensors` | The last weights, with all that it takes to resume |
    /// | `loss.png` | The loss of each step |
    /// | `NAME.detections.png` or `NAME.comparison.png` | Six validation photos, with the truth beside the last prediction |
    pub fn out(self, folder: impl AsRef<Path>) -> Self {
        Self { out: Some(folder.as_ref().into()), ..self }
    }

    /// Continues the run in [`out`](Self::out), if there is one. On the same devices and data, it
    /// gives the weights of an unbroken run, bit for bit.
    ///
    /// Another model, trunk, pooling, size, tile, seed or batch is an error, and so is a new class.
    /// The other options may change, and so may the labels, with a note.
    pub fn resume(self, resume: bool) -> Self {
        Self { resume, ..self }
    }

    /// Starts from the layers that fit in a checkpoint or a state dict, as safetensors. The model
    /// is that file's, unless another is chosen.
    pub fn start_from(self, path: impl AsRef<Path>) -> Self {
        Self { start_from: Some(path.as_ref().into()), ..self }
    }

    /// A file of the ResNet's weights, in place of [`Trunk::pretrained`].
    pub fn weights(self, path: impl AsRef<Path>) -> Self {
        Self { weights: Some(path.as_ref().into()), ..self }
    }

    /// Has CRF-RNN also train a copy of its FCN with no CRF, for
    /// [`Scores::baselines`](super::Scores::baselines). It starts from the same weights, and has
    /// the same batches and trunk. The model learns the same with it as without, but the loss that
    /// is reported is the sum of both. Other models ignore this.
    pub fn baselines(self, baselines: bool) -> Self {
        Self { baselines, ..self }
    }

    optional! {
        /// The architecture. By default it is Faster R-CNN for boxes, RRPN for oriented boxes, and FCN
        /// for masks or for polygons alone.
        model: Architecture,
        /// Which ResNet. The default is ResNet-18.
        trunk: Trunk,
        /// How Faster R-CNN pools a box. The default is ROI align.
        pooling: Pooling,
        /// How many of the ResNet's last stages learn: 0 for none, and 5 for all with the stem. By
        /// default all do but the stem and `layer1`. Its batch norms never do.
        trainable_stages: usize,
        /// The longest side at which the network sees a photo, from 32 to 8192. The default is the
        /// photos' own, up to 416 for boxes and 512 for masks. Faster R-CNN over ResNet-50 takes
        /// torchvision's 800 to 1333.
        size: usize,
        /// In place of a size, has a detector see squares of this side at the photo's own scale.
        /// They overlap by a quarter, so a larger object may be cut in each. The default is 512 for
        /// RRPN on photos over 1024, and otherwise none.
        tile: usize,
        /// How photos are mirrored at random. The default is left to right.
        flips: Flips,
        /// A batch is shrunk or enlarged by up to this fraction, at most 0.5. The default is 0.2.
        scale_jitter: f64,
        /// Brightness, contrast and saturation change by up to this fraction. The default is 0.2.
        color_jitter: f64,
        /// How many steps to train for in all.
        steps: usize,
        /// The same, in passes over the training photos. The default is 8 for boxes and 10 for
        /// masks, but at least 300 steps.
        epochs: usize,
        /// The photos in a step, on all devices together. The default is 2 for boxes and 4 for
        /// masks.
        batch: usize,
        /// AdamW's rate after the warm-up. It then falls to 0 along a cosine, and the trunk gets
        /// 0.3 of it. The default is 0.001 for boxes, or 0.0002 over ResNet-50, and 0.002 for
        /// masks.
        learning_rate: f64,
        /// Decides the first weights, the order of the photos, their augmentation and the sampling
        /// of boxes. The default is 0.
        seed: u64,
        /// Splits each batch over this many devices, on adapters of one kind and backend. If there
        /// are too few, they are shared, and each device has its own memory budget.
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
            (is_past(self.color_jitter, 1.0), "--color-jitter must be from 0 to 1"),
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

//! All that a model has beside its weights.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Trunk;
use super::detector::{AnchorGrid, System};
use super::file::ModelFile;
use super::framing::{Framing, Normalisation};
use crate::data::Task;
use crate::error::one_of;
use crate::{Error, Result};

/// Photos are seen at this longest side, unless they are smaller or the user chooses.
pub const USUAL_SIDE: usize = 416;
pub const MOST_CLASSES: usize = 4096;

/// A system that can be trained. It prints and parses as `--model` has it, such as `faster-rcnn`.
///
/// A detector's feature pyramid has 64 channels over ResNet-18 and ResNet-34, and 256 over
/// ResNet-50. In [`train`](crate::train::train), the anchors of MS-CNN and RRPN follow the sizes of
/// the objects. A segmenter's logits are enlarged to the photo's own size, for class maps and for
/// scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Architecture {
    /// Upright boxes: a feature pyramid from stride 4, and ROI align at the level that suits each
    /// box.
    ///
    /// Over ResNet-50 it is torchvision's `fasterrcnn_resnet50_fpn`, in its weights' names, its
    /// resizing, its anchors and its thresholds. Its batch norms are frozen, with an epsilon of
    /// 10⁻⁵. State dicts go both ways as safetensors, and give the same detections. But torchvision
    /// keeps boxes down to a score of 0.05, and a [`Predictor`](crate::vision::Predictor) by
    /// default to 0.25.
    FasterRcnn,
    /// Upright boxes: a pyramid from stride 8. Heads of 5×3 and 7×5 propose at four strides, and
    /// are trained with hard negatives. Each box is pooled alone and with its context.
    Mscnn,
    /// Oriented boxes: a pyramid from stride 8, anchors at six angles, and rotated ROI align.
    Rrpn,
    /// A class for each pixel: scores at strides 16, 8 and 4, each enlarged by a transposed
    /// convolution and added to the next.
    Fcn,
    /// The same, and then a dense CRF, which joins in for the second half of a run. It has 5
    /// iterations, θα of a sixth of the photo's side, θβ 13 and θγ 3.
    CrfRnn,
}

impl Architecture {
    const ALL: [Self; 5] = [Self::FasterRcnn, Self::Mscnn, Self::Rrpn, Self::Fcn, Self::CrfRnn];

    /// What it learns from, and gives.
    pub fn task(self) -> Task {
        match self {
            Self::FasterRcnn | Self::Mscnn => Task::Boxes,
            Self::Rrpn => Task::OrientedBoxes,
            Self::Fcn | Self::CrfRnn => Task::ClassMaps,
        }
    }

    /// The one that is trained if none is chosen.
    pub(crate) fn default_for(task: Task) -> Self {
        match task {
            Task::Boxes => Self::FasterRcnn,
            Task::OrientedBoxes => Self::Rrpn,
            Task::ClassMaps => Self::Fcn,
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["faster-rcnn", "mscnn", "rrpn", "fcn", "crf-rnn"][*self as usize])
    }
}

impl FromStr for Architecture {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        one_of("Architecture::from_str", text, &Self::ALL)
    }
}

/// How Faster R-CNN pools a box from its features. It prints and parses as `pool` or `align`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pooling {
    /// The maximum of the whole cells in each bin.
    Pool,
    /// The mean of bilinear samples in each bin.
    #[default]
    Align,
}

impl fmt::Display for Pooling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["pool", "align"][*self as usize])
    }
}

impl FromStr for Pooling {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        one_of("Pooling::from_str", text, &[Self::Pool, Self::Align])
    }
}

/// The sizes in which a system is built.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Form {
    /// Trained from scratch on generated scenes.
    Small,
    /// Over a ResNet up to stride 16: the segmenters, and the detectors of version 1.
    Pretrained,
    /// Over a ResNet and a feature pyramid.
    Pyramid,
    /// As it was published.
    FullSize,
}

/// What a checkpoint stores of its model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    #[serde(with = "as_text")]
    pub architecture: Architecture,
    pub form: Form,
    #[serde(with = "as_text", default)]
    pub trunk: Trunk,
    /// A detector's background is label 0 and has no name, so its class i has label i + 1.
    pub classes: Vec<String>,
    /// A segmenter's label for each class, as the masks have it.
    #[serde(default)]
    pub labels: Vec<u8>,
    pub normalisation: Normalisation,
    pub framing: Framing,
    #[serde(default)]
    pub anchors: Vec<AnchorGrid>,
    #[serde(with = "as_text", default)]
    pub pooling: Pooling,
    /// CRF-RNN has a twin with no CRF, to be compared with.
    #[serde(default)]
    pub has_twin: bool,
}

mod as_text {
    use serde::de::{Deserialize, Deserializer, Error};

    pub fn serialize<S: serde::Serializer>(
        value: &impl ToString,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.serialize_str(&value.to_string())
    }

    pub fn deserialize<'a, D: Deserializer<'a>, T>(from: D) -> Result<T, D::Error>
    where
        T: std::str::FromStr<Err = crate::Error>,
    {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}

impl Description {
    /// A model for objects whose sides, as the network sees them, are within `sizes`.
    pub fn new(architecture: Architecture, form: Form, trunk: Trunk, sizes: [f64; 2]) -> Self {
        let mut description = Self {
            architecture,
            form,
            trunk,
            classes: Vec::new(),
            labels: Vec::new(),
            normalisation: Normalisation::IMAGENET,
            framing: Framing::longest(USUAL_SIDE),
            anchors: Vec::new(),
            pooling: Pooling::Align,
            has_twin: false,
        };
        if let Some(system) = System::of(architecture) {
            description.anchors = (system.anchors)(&description, sizes);
            description.pooling = (system.recipe)(&description).pooling;
        }
        description.framing = match (architecture.task(), form) {
            _ if description.is_torchvisions() => {
                Framing::Scaled { shortest_side: 800, longest_side: 1333 }
            }
            (Task::ClassMaps, _) => Framing::Whole { longest_side: 512 },
            (Task::Boxes, Form::Small) => Framing::Whole { longest_side: 800 },
            (_, Form::Small) => Framing::Tiles { side: 128, overlap: 64 },
            _ => description.framing,
        };
        description
    }

    /// Whether it is `fasterrcnn_resnet50_fpn`, in every size and threshold.
    pub fn is_torchvisions(&self) -> bool {
        self.has_torchvisions_layers() && self.trunk == Trunk::ResNet50
    }

    pub fn has_torchvisions_layers(&self) -> bool {
        (self.architecture, self.form) == (Architecture::FasterRcnn, Form::Pyramid)
    }

    /// Where its ResNet is, if it has one that can be pretrained.
    pub fn trunk_scope(&self) -> Option<&'static str> {
        match self.form {
            Form::Pyramid => Some("backbone.body."),
            Form::Pretrained => Some("trunk."),
            Form::Small | Form::FullSize => None,
        }
    }

    /// The label of each of the classes.
    pub fn numbers(&self) -> Vec<usize> {
        match self.architecture.task() {
            Task::ClassMaps => self.labels.iter().map(|&label| label.into()).collect(),
            _ => (1..=self.classes.len()).collect(),
        }
    }

    /// A description may come from a file.
    pub fn check(&self) -> Result<()> {
        let is_map = self.architecture.task() == Task::ClassMaps;
        let (count, most) = (self.classes.len(), if is_map { 256 } else { MOST_CLASSES });
        let grids = Self::new(self.architecture, self.form, self.trunk, [32.0; 2]).anchors.len();
        let Normalisation { mean, deviation } = self.normalisation;
        let message = if !(1..=most).contains(&count) {
            format!("{} takes from 1 to {most} classes, not {count}", self.architecture)
        } else if is_map && (self.labels.len() != count || self.form == Form::Pyramid) {
            "its labels or its form do not suit a segmenter".into()
        } else if self.anchors.len() != grids || !self.anchors.iter().all(AnchorGrid::is_valid) {
            format!("its anchors are not those of {}", self.architecture)
        } else if !mean.iter().all(|x| x.is_finite()) || !deviation.iter().all(|x| x.is_normal()) {
            "its normalisation is not finite".into()
        } else if !self.framing.is_valid() {
            format!("it cannot take {}", self.framing)
        } else {
            return Ok(());
        };
        Err(Error::Model { message })
    }
}

/// The architecture, the trunk and the classes: enough to build a [`Detector`](super::Detector) or
/// a [`Segmenter`](super::Segmenter).
#[derive(Clone, Debug, PartialEq)]
pub struct ModelConfig(pub(crate) Description);

impl ModelConfig {
    /// A detector's `classes` leave out the background, and a segmenter's start with it.
    pub fn new(
        architecture: Architecture,
        trunk: Trunk,
        classes: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let classes = Vec::from_iter(classes.into_iter().map(Into::into));
        let (form, labels) = match architecture.task() {
            Task::ClassMaps => (Form::Pretrained, (0..=255).take(classes.len()).collect()),
            _ => (Form::Pyramid, Vec::new()),
        };
        Self(Description {
            classes,
            labels,
            ..Description::new(architecture, form, trunk, [24.0, 192.0])
        })
    }

    /// That of a file from training, or of a state dict of torchvision's `fasterrcnn_resnet50_fpn`.
    ///
    /// # The files
    ///
    /// Both files of a run are safetensors. `checkpoint.safetensors` is a
    /// [`Checkpoint`](crate::nn::Checkpoint), and `best.safetensors` holds only the weights. Their
    /// metadata:
    ///
    /// | Entry | Holds |
    /// |---|---|
    /// | `version` | `2` |
    /// | `model` | JSON: the `architecture`, its `form` and `trunk`, the `classes`, a segmenter's `labels`, the `normalisation`, the `framing` of photos, the `anchors`, the `pooling`, and `has_twin` for CRF-RNN's baselines |
    /// | `--data`, `--batch` and so on | The run's settings. `--data` is the data set's absolute path |
    /// | `training set` | A digest of the training photos' sizes and labels |
    /// | `training photos` | Hashes of a few of their names, by which evaluation knows the model's own data |
    /// | `losses` | In the checkpoint, the loss of each step |
    /// | `step`, `score`, `validation set` | In the best weights: when they were validated, how well, and a digest of on what |
    ///
    /// Version 1 names the architecture in an entry `example`. Such a file opens, predicts and
    /// resumes, with its own layers, a frozen trunk and no jitter. A resumed run is saved as
    /// version 2.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        ModelFile::open("ModelConfig::open", path.as_ref())?.description().map(Self)
    }

    /// The architecture.
    pub fn architecture(&self) -> Architecture {
        self.0.architecture
    }

    /// Which ResNet it has, if any.
    pub fn trunk(&self) -> Option<Trunk> {
        self.0.trunk_scope().map(|_| self.0.trunk)
    }

    /// The names of the classes, as [`new`](Self::new) takes them.
    pub fn classes(&self) -> &[String] {
        &self.0.classes
    }

    /// How a detector pools its boxes.
    pub fn pooling(&self) -> Pooling {
        self.0.pooling
    }
}

/// As `faster-rcnn over resnet18, 3 classes; photos scaled to a longest side of 416`.
impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { architecture, trunk, classes, framing, .. } = self;
        let over = self.trunk_scope().map_or("a small trunk".into(), |_| trunk.to_string());
        let plural = if classes.len() == 1 { "" } else { "es" };
        write!(f, "{architecture} over {over}, {} class{plural}; {framing}", classes.len())
    }
}

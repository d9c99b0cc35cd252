//! The kinds of model that a predictor knows.

use std::fmt;
use std::str::FromStr;

use crate::error::one_of;
use crate::{Error, Result};

/// What a model's outputs mean. It also decides how photos are usually prepared.
///
/// It prints and parses as the command line's `--form` has it, such as `rt-detr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Form {
    /// The upright boxes of YOLOv8 and later. Like the next three, with or without NMS.
    Yolo,
    /// YOLO's oriented boxes.
    YoloOriented,
    /// YOLO's boxes with masks.
    YoloMasks,
    /// YOLO's boxes with keypoints.
    YoloKeypoints,
    /// A row for each anchor, with an objectness before the classes' scores.
    YoloV5,
    /// As [`YoloV5`](Self::YoloV5), with boxes that may still be offsets from their cells.
    Yolox,
    /// Queries with a softmax over their classes, of which the last is "no object".
    Detr,
    /// Queries with a sigmoid for each class, on photos of DETR's size.
    DeformableDetr,
    /// Queries with a sigmoid for each class, on photos that are not normalised. D-FINE too.
    RtDetr,
    /// Queries with a sigmoid for each class, on normalised squares.
    RfDetr,
    /// Boxes, scores, labels, masks and keypoints in outputs of their own, as torchvision's.
    List,
    /// Scores of classes, or labels, for each place.
    ClassMap,
    /// One probability or logit for each place.
    Matte,
    /// One number of any meaning for each place.
    Depth,
    /// Scores of classes for the whole photo.
    Classifier,
}

const NAMES: [(Form, &str); 15] = [
    (Form::Yolo, "yolo"),
    (Form::YoloOriented, "yolo-oriented"),
    (Form::YoloMasks, "yolo-masks"),
    (Form::YoloKeypoints, "yolo-keypoints"),
    (Form::YoloV5, "yolo-v5"),
    (Form::Yolox, "yolox"),
    (Form::Detr, "detr"),
    (Form::DeformableDetr, "deformable-detr"),
    (Form::RtDetr, "rt-detr"),
    (Form::RfDetr, "rf-detr"),
    (Form::List, "list"),
    (Form::ClassMap, "class-map"),
    (Form::Matte, "matte"),
    (Form::Depth, "depth"),
    (Form::Classifier, "classifier"),
];

impl Form {
    pub(super) fn is_map(self) -> bool {
        matches!(self, Self::ClassMap | Self::Matte | Self::Depth)
    }

    pub(crate) fn has_boxes(self) -> bool {
        !self.is_map() && self != Self::Classifier
    }

    /// The end of a message about outputs that may be any of `forms`.
    pub(super) fn choice(forms: &[Self]) -> String {
        let names = Vec::from_iter(forms.iter().map(Self::to_string)).join(", ");
        format!("choose with `--form` or `PredictorOptions::form`: {names}")
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES[*self as usize].1)
    }
}

impl FromStr for Form {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        one_of("Form::from_str", text, &NAMES.map(|(form, _)| form))
    }
}

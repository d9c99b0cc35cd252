//! The kinds of model that a predictor knows.

use std::fmt;
use std::str::FromStr;

use crate::error::one_of;
use crate::{Error, Result};

/// What a model's outputs mean. It also decides how photos are prepared by default.
///
/// It prints and parses as the command line's `--form` has it, such as `rt-detr`.
///
/// | Form | Outputs | Free sides become | Fit | Pixels |
/// |---|---|---|---|---|
/// | `yolo`, `yolo-oriented`, `yolo-masks`, `yolo-keypoints` | YOLOv8 to YOLO26: raw `[N, 4 + classes + more, anchors]`, or after NMS `[N, rows, 6 + more]`. Masks have prototypes in a second output | Up to `imgsz`, or 640 | Letterbox | 0 to 1 |
/// | `yolo-v5` | `[N, anchors, 5 + classes]`, also from YOLOv6 | Up to 640 | Letterbox | 0 to 1 |
/// | `yolox` | The same, with the grid applied or not | 640×640 | Pad | BGR, 0 to 255 |
/// | `detr`, `deformable-detr` | Logits `[N, queries, classes]`, boxes `[N, queries, 4]`, and any masks | 800, up to 1333 | Stretch | ImageNet |
/// | `rt-detr` | The same, also from D-FINE, or ultralytics' one table | 640×640 | Stretch | 0 to 1 |
/// | `rf-detr` | The same | 672×672 | Stretch | ImageNet |
/// | `list` | Boxes `[K, 4]`, scores, and any labels, masks, keypoints and their logits, in any order | The photo's, up to 1333 | Stretch | 0 to 1 |
/// | `class-map` | Scores in several channels, first or last, or integer labels | The same | Stretch | ImageNet |
/// | `matte`, `depth` | One channel: probabilities or logits, or any numbers | The same | Stretch | ImageNet |
/// | `classifier` | The first output, `[N, classes]`: logits, unless all are from 0 to 1 | 224×224 | Crop of 87.5%, or of all for inputs up to 64 | ImageNet |
///
/// ImageNet's normalisation is a mean of 0.485, 0.456, 0.406 and a standard deviation of 0.229,
/// 0.224, 0.225. A model with ultralytics' metadata is prepared as ultralytics does it, whatever
/// its task.
///
/// # Inputs
///
/// The input is `f32`, `f16`, `f64` or `u8`, of rank 3 or 4, with one or three channels before or
/// after the sides. A `u8` input takes the pixels as they are, and a grey one takes 0 to 1. A
/// `pixel_mask` or `orig_target_sizes` is filled in. A fixed batch is filled up with copies.
///
/// Resizing is bilinear, on the device. It rounds as OpenCV does for the YOLOs, as PyTorch for
/// RF-DETR, and otherwise as Pillow, which antialiases. Where a photo shrinks over 64 times, the
/// antialiasing reads only every n-th pixel. A photo goes to the device in bands of about 8 MiB, so
/// it need not fit the memory budget.
///
/// # How the form is detected
///
/// Where the outputs fit several forms, the error lists them, and
/// [`PredictorOptions::form`](super::PredictorOptions::form) chooses. That is so for:
///
/// - a YOLO with keypoints and no metadata;
/// - a YOLOX whose grid is applied, unless it has 80 classes;
/// - a DETR, unless its layers' names or its "no object" class tell which it is.
///
/// A raw YOLO with no metadata is taken for upright boxes, and refused if a score then lies outside
/// 0 to 1.
///
/// A map has the input's proportions, at a stride of up to 8. Of several maps, the first is used.
/// One channel is a depth if its name says so, or if it runs past 1.25 and is hardly negative. A
/// matte with values outside −0.25 to 1.25 holds logits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Form {
    /// The upright boxes of YOLOv8 and later. Like the next three, with or without NMS.
    Yolo,
    /// YOLO's oriented boxes.
    YoloOriented,
    /// YOLO's boxes with masks. As in ultralytics, an object whose mask is empty is dropped.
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
    ///
    /// Boxes with no value above 2 are fractions of the input. If they are named `detection_boxes`,
    /// such boxes run y1, x1, y2, x2, as in TensorFlow. Masks of up to 112×112 that do not have the
    /// input's size cover only their boxes.
    List,
    /// Scores of classes, or labels, for each pixel.
    ClassMap,
    /// One probability or logit for each pixel.
    Matte,
    /// One number of any meaning for each pixel.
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

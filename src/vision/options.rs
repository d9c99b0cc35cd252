//! What the user may choose of a predictor.

use std::fmt;
use std::str::FromStr;

use super::Form;
use crate::error::one_of;
use crate::ops::RotatedOverlap;
use crate::{Error, Result};

/// The longest side of a model's input. The letterbox's exact positions need its square in 32 bits.
pub(super) const MAX_SIDE: usize = u16::MAX as usize;
const SMALLEST_TILE: usize = 16;

/// How a photo fills a model's input. It prints and parses in lower case, such as `letterbox`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fit {
    /// It keeps its proportions, in the middle of a border of grey 114.
    Letterbox,
    /// As [`Letterbox`](Self::Letterbox), in the top left corner.
    Pad,
    /// Each side is resized by itself.
    Stretch,
    /// It keeps its proportions and covers the input, which is cut from its middle.
    Crop,
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["letterbox", "pad", "stretch", "crop"][*self as usize])
    }
}

impl FromStr for Fit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        one_of("Fit::from_str", text, &[Self::Letterbox, Self::Pad, Self::Stretch, Self::Crop])
    }
}

/// What [`PredictorOptions::size`] takes: one number, or `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InputSize {
    /// The longest side, before it is rounded. A form that takes squares gets a square.
    LongestSide(usize),
    /// The height and the width.
    Exact([usize; 2]),
}

impl From<usize> for InputSize {
    fn from(side: usize) -> Self {
        Self::LongestSide(side)
    }
}

impl From<[usize; 2]> for InputSize {
    fn from(size: [usize; 2]) -> Self {
        Self::Exact(size)
    }
}

/// Options of [`Predictor::open_with`](super::Predictor::open_with). The defaults follow the
/// model's [`Form`].
///
/// A checkpoint knows its form and how its photos are prepared. So `keypoints`, `multiple`, `fit`,
/// `scale`, `mean`, `std`, `bgr(true)`, `channels_last(true)` and another `form` are errors.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PredictorOptions {
    pub(super) form: Option<Form>,
    pub(super) names: Option<Vec<String>>,
    pub(super) keypoints: Option<[usize; 2]>,
    pub(super) min_score: Option<f32>,
    pub(super) iou: Option<f32>,
    pub(super) max_objects: Option<usize>,
    pub(super) rotated_overlap: Option<RotatedOverlap>,
    pub(super) tile: Option<usize>,
    pub(super) tile_overlap: Option<usize>,
    pub(super) size: Option<InputSize>,
    pub(super) multiple: Option<usize>,
    pub(super) fit: Option<Fit>,
    pub(super) scale: Option<f64>,
    pub(super) mean: Option<Vec<f64>>,
    pub(super) std: Option<Vec<f64>>,
    pub(super) bgr: Option<bool>,
    pub(super) channels_last: bool,
}

impl PredictorOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// What the outputs mean, where their shapes and the model's metadata do not tell.
    pub fn form(self, form: Form) -> Self {
        Self { form: Some(form), ..self }
    }

    /// The names of the classes from 0 on, in place of those in the metadata. A class whose name is
    /// missing or empty goes by its number.
    pub fn names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// For a YOLO with no metadata: the keypoints of an object, and the numbers of each, which are
    /// 3 with a score, or 2. The default is what the output's shape allows, or else COCO's 17 and
    /// 3.
    pub fn keypoints(self, count: usize, numbers: usize) -> Self {
        Self { keypoints: Some([count, numbers]), ..self }
    }

    /// Keeps the objects that score above this. The default is 0.25 for boxes, and otherwise 0.
    pub fn min_score(self, score: impl Into<f64>) -> Self {
        Self { min_score: Some(score.into() as f32), ..self }
    }

    /// NMS drops a box that overlaps a better one of its class by more than this. The default is
    /// 0.45 for YOLOv5 and YOLOX, a checkpoint's own, and otherwise 0.7. NMS sees the best 30,000
    /// boxes.
    ///
    /// A model with its own NMS, or with no need of one, ignores it.
    pub fn iou(self, threshold: impl Into<f64>) -> Self {
        Self { iou: Some(threshold.into() as f32), ..self }
    }

    /// Keeps at most this many objects. The default is 300 boxes in each tile, 5 of a classifier's
    /// classes, and all of a map's.
    pub fn max_objects(self, count: usize) -> Self {
        Self { max_objects: Some(count), ..self }
    }

    /// How NMS compares a YOLO's oriented boxes. The default is ultralytics' way: as Gaussians, by
    /// Fast NMS. A checkpoint always uses their exact overlap.
    pub fn rotated_overlap(self, overlap: RotatedOverlap) -> Self {
        Self { rotated_overlap: Some(overlap), ..self }
    }

    /// Cuts a photo into overlapping squares of this side, each prepared as a photo of its own, and
    /// merges their detections. It is for forms with boxes. The side is at least 16, and a photo
    /// may make up to 16,384 tiles.
    ///
    /// Two tiles saw the same object if its class is the same, and its boxes have an IoU above one
    /// half within the area that both see. If one tile saw it whole, that box is kept. Otherwise
    /// the pieces are joined, with their masks.
    pub fn tile(self, side: usize) -> Self {
        Self { tile: Some(side), ..self }
    }

    /// The pixels that neighbouring tiles share: by default a fifth of their side, and at most
    /// three quarters. An object no larger than this is whole in one of them.
    pub fn tile_overlap(self, pixels: usize) -> Self {
        Self { tile_overlap: Some(pixels), ..self }
    }

    /// The input's longest side, or its `[height, width]`, where the model leaves them free. A side
    /// may be up to 65,535, and the input may have 2²⁶ pixels.
    ///
    /// A checkpoint takes only the longest side, from 32 to 8192.
    pub fn size(self, size: impl Into<InputSize>) -> Self {
        Self { size: Some(size.into()), ..self }
    }

    /// Rounds the sides that follow the photo's proportions to a multiple of this. The default is
    /// 32 or a YOLO's `stride`, and 1 for DETR and an input of rank 3.
    pub fn multiple(self, pixels: usize) -> Self {
        Self { multiple: Some(pixels), ..self }
    }

    /// How the photo fills the input.
    pub fn fit(self, fit: Fit) -> Self {
        Self { fit: Some(fit), ..self }
    }

    /// Multiplies the pixels, which are from 0 to 255, by this.
    pub fn scale(self, factor: impl Into<f64>) -> Self {
        Self { scale: Some(factor.into()), ..self }
    }

    /// Then subtracts this: one number, or one for each channel in the input's order.
    pub fn mean(self, mean: impl AsRef<[f64]>) -> Self {
        Self { mean: Some(mean.as_ref().into()), ..self }
    }

    /// Then divides by this: one number, or one for each channel in the input's order.
    pub fn std(self, std: impl AsRef<[f64]>) -> Self {
        Self { std: Some(std.as_ref().into()), ..self }
    }

    /// Whether the model takes blue, green, red.
    pub fn bgr(self, is_bgr: bool) -> Self {
        Self { bgr: Some(is_bgr), ..self }
    }

    /// The channels come after the height and width, where the input's shape does not tell.
    pub fn channels_last(self, are_last: bool) -> Self {
        Self { channels_last: are_last, ..self }
    }

    /// The side of a tile, and the overlap.
    pub(super) fn tiles(&self) -> Option<[usize; 2]> {
        self.tile.map(|side| [side, self.tile_overlap.unwrap_or(side / 5)])
    }

    pub(super) fn check_tiles(&self, form: Form) -> Result<()> {
        match self.tile.is_some() && !form.has_boxes() {
            true => {
                Err(bad_option(format!("tiles are for boxes, but this model's form is {form}")))
            }
            false => Ok(()),
        }
    }

    /// Checks what can be checked with no model.
    pub(super) fn check(&self) -> Result<()> {
        let sides = match self.size {
            Some(InputSize::LongestSide(side)) => [side; 2],
            Some(InputSize::Exact(sides)) => sides,
            None => [1; 2],
        };
        let is_fraction = |value: Option<f32>| value.is_none_or(|at| (0.0..=1.0).contains(&at));
        let mut numbers = self.mean.iter().chain(&self.std).flatten().chain(&self.scale);
        let fault = match self.tiles() {
            Some([side, _]) if side < SMALLEST_TILE => {
                format!("a tile's side is {side}, but must be at least {SMALLEST_TILE}")
            }
            Some([side, overlap]) if overlap > side - side / 4 => {
                format!(
                    "tiles of {side} pixels cannot overlap by {overlap}, which is over three quarters"
                )
            }
            None if self.tile_overlap.is_some() => "an overlap needs the side of a tile".into(),
            _ if !matches!(self.keypoints, None | Some([1..=MAX_SIDE, 2 | 3])) => {
                "an object needs a keypoint, and a keypoint 2 or 3 numbers".into()
            }
            _ if !is_fraction(self.min_score) => "the least score must be from 0 to 1".into(),
            _ if !is_fraction(self.iou) => "the IoU threshold must be from 0 to 1".into(),
            _ if sides.iter().chain(&self.multiple).any(|side| !(1..=MAX_SIDE).contains(side)) => {
                format!("the input's sides, and their multiple, must be from 1 to {MAX_SIDE}")
            }
            _ if !numbers.all(|number| number.is_finite()) => {
                "the scale, the mean and the std must be finite".into()
            }
            _ if self.std.iter().flatten().any(|&std| std == 0.0) => "the std cannot be 0".into(),
            _ => return Ok(()),
        };
        Err(bad_option(fault))
    }
}

pub(super) fn bad_option(message: String) -> Error {
    Error::InvalidArgument { op: "Predictor::open", message }
}

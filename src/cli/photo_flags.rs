//! The flags that `predict`, `eval` and `run` share: how a photo is prepared, and what is kept.

use std::path::Path;

use crate::Error;
use crate::cli::data_flags::parse;
use crate::ops::RotatedOverlap;
use crate::vision::{Fit, Form, InputSize, Photo, PhotoOptions, PredictorOptions};
use anyhow::anyhow;

#[derive(clap::Args)]
#[group(id = "preparation", multiple = true)]
pub struct Preparation {
    /// The values of a photo of over 8 bits that become black and white, such as 0,4095. `auto`
    /// takes its own least and greatest [default: all of its type's, or 0,1 for floats]
    #[arg(long, value_name = "LOW,HIGH|auto", value_parser = range, allow_hyphen_values = true)]
    pub range: Option<PhotoOptions>,
    /// The input's size, as WIDTHxHEIGHT or as its longest side, where the model leaves it free
    #[arg(long, value_name = "WxH|N", value_parser = size)]
    size: Option<InputSize>,
    /// Round the sides that follow the photo to a multiple of this [default: 32 or a YOLO's stride,
    /// and 1 for DETR and an input of rank 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    multiple: Option<u16>,
    /// How the photo fills the input: letterbox or pad (in the middle or the top left corner of a
    /// grey border), stretch, or crop (from its middle)
    #[arg(long, value_parser = parse::<Fit>)]
    fit: Option<Fit>,
    /// Multiply the pixels, which are from 0 to 255, by this number or fraction
    #[arg(long, value_name = "X", value_parser = number)]
    scale: Option<f64>,
    /// Then subtract this: one number, or one for each of the input's channels
    #[arg(long, value_name = "X,Y,Z", value_parser = number, value_delimiter = ',')]
    #[arg(allow_hyphen_values = true)]
    mean: Option<Vec<f64>>,
    /// Then divide by this: one number, or one for each of the input's channels
    #[arg(long, value_name = "X,Y,Z", value_parser = number, value_delimiter = ',')]
    std: Option<Vec<f64>>,
    /// Give the channels as blue, green, red
    #[arg(long)]
    bgr: bool,
    /// Give them as red, green, blue
    #[arg(long, conflicts_with = "bgr")]
    rgb: bool,
    /// Give the channels after the height and width, where the input's shape does not tell
    #[arg(long)]
    channels_last: bool,
}

#[derive(clap::Args)]
pub struct Decoding {
    /// What the outputs mean, where they do not tell: yolo, yolo-oriented, yolo-masks,
    /// yolo-keypoints, yolo-v5, yolox, detr, deformable-detr, rt-detr, rf-detr, list, class-map,
    /// matte, depth or classifier
    #[arg(long, value_parser = parse::<Form>)]
    form: Option<Form>,
    /// For a YOLO with no metadata: the keypoints of an object, and the numbers of each
    #[arg(long, value_name = "17x3", value_parser = keypoints)]
    keypoints: Option<[usize; 2]>,
    /// Keep what scores above this [default: 0.25 for boxes, or else 0]
    #[arg(long, value_name = "SCORE", value_parser = fraction)]
    pub min_score: Option<f32>,
    /// In NMS, drop a box that overlaps a better one of its class by more than this [default: 0.7,
    /// 0.45 for YOLOv5 and YOLOX, or a checkpoint's own]
    #[arg(long, value_name = "OVERLAP", value_parser = fraction)]
    iou: Option<f32>,
    /// Keep at most this many objects [default: 300 boxes in each tile, 5 of a classifier's
    /// classes, or all of a map's]
    #[arg(long, value_name = "N", alias = "max-boxes")]
    max_objects: Option<usize>,
    /// How NMS compares a YOLO's oriented boxes: union, their exact IoU, or gaussian, as
    /// ultralytics does. A checkpoint always uses their exact IoU [default: gaussian]
    #[arg(long, value_name = "union|gaussian", value_parser = rotated_overlap)]
    pub rotated_overlap: Option<RotatedOverlap>,
}

fn size(text: &str) -> Result<InputSize, &'static str> {
    let side =
        |text: &str| text.trim().parse::<u16>().ok().filter(|&side| side > 0).map(usize::from);
    let size = match text.split_once(['x', 'X', '×']) {
        Some((width, height)) => {
            side(height).zip(side(width)).map(|both| InputSize::Exact(both.into()))
        }
        None => side(text).map(InputSize::LongestSide),
    };
    size.ok_or("write WIDTHxHEIGHT, such as 640x480, or one number; a side is from 1 to 65535")
}

fn number(text: &str) -> Result<f64, &'static str> {
    let (above, below) = text.split_once('/').unwrap_or((text, "1"));
    let parts = above.trim().parse::<f64>().ok().zip(below.trim().parse::<f64>().ok());
    let value = parts.map(|(above, below)| above / below).filter(|value| value.is_finite());
    value.ok_or("write a number, such as 0.5, or a fraction, such as 1/255")
}

fn keypoints(text: &str) -> Result<[usize; 2], &'static str> {
    match size(text) {
        Ok(InputSize::Exact([numbers @ (2 | 3), count])) => Ok([count, numbers]),
        _ => Err("write COUNTx3 for keypoints with a score, or COUNTx2"),
    }
}

fn fraction(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|value| (0.0..=1.0).contains(value)).ok_or("it must be from 0 to 1")
}

fn rotated_overlap(text: &str) -> Result<RotatedOverlap, &'static str> {
    match text {
        "union" => Ok(RotatedOverlap::Union),
        "gaussian" => Ok(RotatedOverlap::Gaussian),
        _ => Err("write union or gaussian"),
    }
}

fn range(text: &str) -> Result<PhotoOptions, &'static str> {
    match text.split_once(',').map(|(low, high)| (number(low), number(high))) {
        Some((Ok(low), Ok(high))) if low != high => Ok(PhotoOptions::new().range(low, high)),
        None if text == "auto" => Ok(PhotoOptions::new().auto_range()),
        _ => Err("write two different numbers, such as 0,4095, or `auto`"),
    }
}

impl Preparation {
    pub fn open(&self, path: &Path) -> anyhow::Result<Photo> {
        Photo::open_with(path, &self.range.clone().unwrap_or_default()).map_err(|error| match error
        {
            Error::File { message, .. } => {
                anyhow!("cannot read the photo {}: {message}", path.display())
            }
            other => other.into(),
        })
    }

    pub fn options(&self, decoding: &Decoding) -> PredictorOptions {
        let mut options = PredictorOptions::new().channels_last(self.channels_last);
        options = given(options, self.size, PredictorOptions::size);
        options = given(options, self.fit, PredictorOptions::fit);
        options = given(options, self.multiple.map(usize::from), PredictorOptions::multiple);
        options = given(options, self.scale, PredictorOptions::scale);
        options = given(options, self.mean.as_ref(), PredictorOptions::mean);
        options = given(options, self.std.as_ref(), PredictorOptions::std);
        options = given(options, (self.bgr || self.rgb).then_some(self.bgr), PredictorOptions::bgr);
        options = given(options, decoding.form, PredictorOptions::form);
        options = given(options, decoding.keypoints, |own, [count, numbers]| {
            own.keypoints(count, numbers)
        });
        options = given(options, decoding.min_score, PredictorOptions::min_score);
        options = given(options, decoding.iou, PredictorOptions::iou);
        options = given(options, decoding.rotated_overlap, PredictorOptions::rotated_overlap);
        given(options, decoding.max_objects, PredictorOptions::max_objects)
    }
}

/// `options` with a flag's value, if it has one.
pub fn given<O, T>(options: O, value: Option<T>, set: impl Fn(O, T) -> O) -> O {
    value.into_iter().fold(options, set)
}

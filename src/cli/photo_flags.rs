//! The flags that `predict`, `eval` and `run` share: how a photo is read and prepared, and what is kept.

use std::path::Path;

use crate::Error;
use crate::vision::{self, Form, Photo, PhotoOptions, PredictorOptions};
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
    size: Option<Size>,
    /// Round the sides that follow the photo to a multiple of this
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    multiple: Option<u16>,
    /// How the photo fills the input
    #[arg(long)]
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
    #[arg(long, value_parser = crate::cli::data_flags::parse::<Form>)]
    form: Option<Form>,
    /// For a YOLO with no metadata: the keypoints of an object, and the numbers of each
    #[arg(long, value_name = "17x3", value_parser = keypoints)]
    keypoints: Option<[usize; 2]>,
    /// Keep what scores above this [default: 0.25 for boxes, or else 0]
    #[arg(long, value_name = "SCORE", value_parser = fraction)]
    pub min_score: Option<f32>,
    /// In NMS, drop a box that overlaps a better one of its class by more than this [default: 0.7,
    /// or 0.45 for YOLOv5 and YOLOX]
    #[arg(long, value_name = "OVERLAP", value_parser = fraction)]
    iou: Option<f32>,
    /// Keep at most this many objects [default: 300 boxes, or 5 of a classifier's classes]
    #[arg(long, value_name = "N", visible_alias = "max-boxes")]
    max_objects: Option<usize>,
}

#[derive(Clone, Copy)]
enum Size {
    Longest(usize),
    /// The height and the width.
    Exact([usize; 2]),
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Fit {
    /// Keep its proportions, and add a grey border
    Letterbox,
    /// The same, with the photo in the top left corner
    Pad,
    /// Resize each side by itself
    Stretch,
    /// Keep its proportions, and cut the input from its middle
    Crop,
}

fn size(text: &str) -> Result<Size, &'static str> {
    let side =
        |text: &str| text.trim().parse::<u16>().ok().filter(|&side| side > 0).map(usize::from);
    let size = match text.split_once(['x', 'X', '×']) {
        Some((width, height)) => side(height).zip(side(width)).map(|both| Size::Exact(both.into())),
        None => side(text).map(Size::Longest),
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
        Ok(Size::Exact([numbers @ (2 | 3), count])) => Ok([count, numbers]),
        _ => Err("write COUNTx3 for keypoints with a score, or COUNTx2"),
    }
}

fn fraction(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|value| (0.0..=1.0).contains(value)).ok_or("it must be from 0 to 1")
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
        Photo::open_with(path, self.range.unwrap_or_default()).map_err(|error| match error {
            Error::File { message, .. } => {
                anyhow!("cannot read the photo {}: {message}", path.display())
            }
            other => other.into(),
        })
    }

    pub fn options(&self, decoding: &Decoding) -> PredictorOptions {
        let fit = self.fit.map(|fit| match fit {
            Fit::Letterbox => vision::Fit::Letterbox,
            Fit::Pad => vision::Fit::Pad,
            Fit::Stretch => vision::Fit::Stretch,
            Fit::Crop => vision::Fit::Crop,
        });
        let mut options = PredictorOptions::new().channels_last(self.channels_last);
        options = match self.size {
            Some(Size::Longest(side)) => options.longest_side(side),
            Some(Size::Exact(size)) => options.size(size),
            None => options,
        };
        options = given(options, fit, PredictorOptions::fit);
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
        given(options, decoding.max_objects, PredictorOptions::max_objects)
    }
}

/// An error about a flag, without the name of the library's function.
pub fn plain(error: Error) -> anyhow::Error {
    match error {
        Error::InvalidArgument { message, .. } => anyhow!(message),
        Error::File { op: "Dataset::open" | "train", path, message, .. } => {
            anyhow!("{}: {message}", path.display())
        }
        other => other.into(),
    }
}

/// `options` with a flag's value, if it has one.
pub fn given<T>(
    options: PredictorOptions,
    value: Option<T>,
    set: impl Fn(PredictorOptions, T) -> PredictorOptions,
) -> PredictorOptions {
    value.into_iter().fold(options, set)
}

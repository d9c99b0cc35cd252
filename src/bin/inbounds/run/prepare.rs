//! `--image`: from a photo to a model's input.

use anyhow::{Result, bail, ensure};
use image::RgbImage;
use inbounds::onnx::{ElementType, Model, Value, f16};

use super::layout::Layout;
use super::shared::frame::{Frame, fitted};
use super::shared::metadata::Metadata;
use super::shared::photo;

/// Where the model leaves the size free, larger photos shrink to this, as in torchvision.
const LONGEST_SIDE: u32 = 1333;
const MAX_ELEMENTS: usize = 1 << 28;

#[derive(clap::Args)]
#[group(id = "preparation", multiple = true, conflicts_with = "inputs")]
pub struct Options {
    /// The input's size, as WIDTHxHEIGHT or as its longest side [default: the model's, or else the
    /// photo's, up to 1333]
    #[arg(long, value_name = "WxH|N", value_parser = size)]
    size: Option<Size>,
    /// Round the sides that are free to a multiple of this [default: 32, or 1 with no batch axis]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=4096))]
    multiple: Option<u32>,
    /// How the photo fills the input [default: letterbox for YOLO, or else stretch]
    #[arg(long)]
    fit: Option<Fit>,
    /// Multiply the pixels, which are from 0 to 255, by this [default: 1/255]
    #[arg(long, value_name = "X", value_parser = number)]
    scale: Option<f64>,
    /// Then subtract this: one number, or one for each of the input's channels
    #[arg(long, value_name = "X,Y,Z", value_parser = number, value_delimiter = ',')]
    #[arg(allow_hyphen_values = true)]
    mean: Vec<f64>,
    /// Then divide by this: one number, or one for each of the input's channels
    #[arg(long, value_name = "X,Y,Z", value_parser = number, value_delimiter = ',')]
    std: Vec<f64>,
    /// Give the channels as blue, green, red
    #[arg(long)]
    bgr: bool,
    /// Give the channels after the height and width, where the input's shape does not tell
    #[arg(long)]
    channels_last: bool,
}

#[derive(Clone, Copy)]
enum Size {
    Longest(u32),
    Exact([u32; 2]),
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Fit {
    /// Keep its proportions, and add a grey border
    Letterbox,
    /// Resize each side by itself
    Stretch,
}

fn size(text: &str) -> Result<Size, &'static str> {
    let side = |text: &str| text.trim().parse::<u16>().ok().filter(|&side| side > 0).map(u32::from);
    let size = match text.split_once(['x', 'X', '×']) {
        Some((width, height)) => side(width).zip(side(height)).map(|both| Size::Exact(both.into())),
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

impl Options {
    /// The model's only input, and where the photo lies in it.
    pub fn input(&self, model: &Model, photo: &RgbImage) -> Result<((String, Value), Frame)> {
        let [port] = model.inputs() else {
            let ports = Vec::from_iter(model.inputs().iter().map(ToString::to_string)).join(", ");
            bail!("--image needs a model with one input, but this has ({ports}); use --inputs");
        };
        let (layout, metadata) =
            (Layout::of_port(port, self.channels_last)?, Metadata::new(model.metadata()));
        let frame = self.frame(&layout, &metadata, photo.dimensions().into())?;
        // YOLO is trained on photos that OpenCV has resized, and most others on smoothed ones.
        let picture = match is_yolo(&metadata) {
            true => frame.picture(photo),
            false => frame.picture(&photo::resize(photo, frame.resized[0], frame.resized[1])),
        };
        let (shape, copies) = (layout.shape(frame.input), layout.batch.unwrap_or(1));
        ensure!(copies <= MAX_ELEMENTS / picture.len(), "the input {shape:?} is too large");
        let bytes = self.bytes(&layout, &picture);
        let value = match port.element_type() {
            ElementType::U8 => {
                ensure!(
                    self.scale.is_none() && self.mean.is_empty() && self.std.is_empty(),
                    "the input {port} takes the pixels as they are, with no --scale, --mean or --std"
                );
                Value::from_slice(shape, &Vec::from_iter(bytes.map(|pair| pair.1)).repeat(copies))
            }
            ElementType::F32 | ElementType::F64 => {
                Value::from_slice(shape, &self.normalise(&layout, bytes)?.repeat(copies))
            }
            ElementType::F16 => {
                let halves = self.normalise(&layout, bytes)?.into_iter().map(f16::from_f32);
                Value::from_slice(shape, &Vec::from_iter(halves).repeat(copies))
            }
            _ => bail!("--image gives floats or u8, but the input is {port}; use --inputs"),
        };
        Ok(((port.name().into(), value?), frame))
    }

    fn frame(&self, layout: &Layout, metadata: &Metadata, photo: [u32; 2]) -> Result<Frame> {
        let exact = match self.size {
            Some(Size::Exact(size)) => size.map(Some),
            _ => layout.sides,
        };
        let bounds = match self.size {
            _ if exact != [None; 2] => exact.map(|side| side.unwrap_or(u16::MAX.into())),
            Some(Size::Longest(side)) => [side; 2],
            _ => metadata.size.unwrap_or(photo.map(|side| side.min(LONGEST_SIDE))),
        };
        let fit = self.fit.unwrap_or(if is_yolo(metadata) { Fit::Letterbox } else { Fit::Stretch });
        // A model with no batch axis is one of torchvision's detectors, which pad by themselves.
        let multiple = self.multiple.unwrap_or(layout.batch.map_or(1, |_| metadata.stride));
        let rounded = |side: u32| match fit {
            Fit::Letterbox => side.next_multiple_of(multiple),
            Fit::Stretch => ((side + multiple / 2) / multiple).max(1) * multiple,
        };
        let scaled = fitted(photo, bounds);
        let input = [0, 1].map(|axis| exact[axis].unwrap_or_else(|| rounded(scaled[axis])));

        let is_allowed = match self.size {
            Some(Size::Longest(side)) if exact != [None; 2] => side == input[0].max(input[1]),
            _ => (0..2).all(|axis| layout.sides[axis].is_none_or(|side| side == input[axis])),
        };
        let [width, height] = layout.sides.map(|side| side.map_or("any".into(), |n| n.to_string()));
        ensure!(is_allowed, "the model's width is {width} and its height {height}; drop --size");
        Frame::new(photo, if matches!(fit, Fit::Stretch) { input } else { scaled }, input)
    }

    /// The channel and the value of each element of one picture.
    fn bytes(&self, layout: &Layout, picture: &RgbImage) -> impl Iterator<Item = (usize, u8)> {
        let pixels = picture.as_chunks::<3>().0;
        layout.places(pixels.len()).map(move |(pixel, channel)| {
            let [red, green, blue] = pixels[pixel].map(u32::from);
            let value = match layout.channels {
                // As in Pillow and OpenCV.
                1 => ((299 * red + 587 * green + 114 * blue + 500) / 1000) as u8,
                _ => pixels[pixel][if self.bgr { 2 - channel } else { channel }],
            };
            (channel, value)
        })
    }

    fn normalise(
        &self,
        &Layout { channels, .. }: &Layout,
        bytes: impl Iterator<Item = (usize, u8)>,
    ) -> Result<Vec<f32>> {
        let each = |name: &str, given: &[f64], default: f64| match *given {
            [] => Ok(vec![default; channels]),
            [all] => Ok(vec![all; channels]),
            _ if given.len() == channels => Ok(given.to_vec()),
            _ => bail!("{name} has {} numbers, but the input has {channels} channels", given.len()),
        };
        let (mean, std) = (each("--mean", &self.mean, 0.0)?, each("--std", &self.std, 1.0)?);
        ensure!(!std.contains(&0.0), "--std cannot be 0");
        let scale = self.scale.unwrap_or(1.0 / 255.0);
        let normalised =
            |(channel, byte): (usize, u8)| (f64::from(byte) * scale - mean[channel]) / std[channel];
        Ok(bytes.map(|pair| normalised(pair) as f32).collect())
    }
}

fn is_yolo(metadata: &Metadata) -> bool {
    metadata.size.is_some() && metadata.task.as_deref() != Some("classify")
}

//! From a pixel's level to a model's number.

use std::fmt;

use super::input::Input;
use super::options::bad_option;
use super::{Form, PredictorOptions};
use crate::Result;

const IMAGENET: [[f64; 3]; 2] = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]];

/// What becomes of a pixel's level, from 0 to 255: `(level × scale − mean) / std`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Normalization {
    /// Usually 1/255.
    pub scale: f64,
    /// For each channel, in the input's order.
    pub mean: Vec<f64>,
    /// Likewise.
    pub std: Vec<f64>,
    /// Whether that order is blue, green, red.
    pub bgr: bool,
}

impl Normalization {
    pub(super) fn new(
        input: &Input,
        form: Option<Form>,
        is_imagenet: bool,
        options: &PredictorOptions,
    ) -> Result<Self> {
        let PredictorOptions { scale, mean, std, bgr, .. } = options;
        if input.takes_bytes() && (scale.is_some() || mean.is_some() || std.is_some()) {
            return Err(bad_option(format!(
                "the input {} takes the pixels as they are, with no scale, mean or std",
                input.port
            )));
        }
        let (channels, is_yolox) = (input.layout.channels, form == Some(Form::Yolox));
        let bgr = bgr.unwrap_or(is_yolox);
        let is_imagenet = is_imagenet && channels == 3 && !input.takes_bytes();
        let each = |index: usize, given: &Option<Vec<f64>>| match given.as_deref() {
            None if is_imagenet && bgr => Ok(IMAGENET[index].into_iter().rev().collect()),
            None if is_imagenet => Ok(IMAGENET[index].to_vec()),
            None => Ok(vec![[0.0, 1.0][index]; channels]),
            Some(&[all]) => Ok(vec![all; channels]),
            Some(given) if given.len() == channels => Ok(given.to_vec()),
            Some(given) => Err(bad_option(format!(
                "the {} has {} numbers, but the input has {channels} channels",
                ["mean", "std"][index],
                given.len()
            ))),
        };
        let scale =
            scale.unwrap_or(if is_yolox || input.takes_bytes() { 1.0 } else { 1.0 / 255.0 });
        Ok(Self { scale, mean: each(0, mean)?, std: each(1, std)?, bgr })
    }

    /// Each channel's value for each level.
    pub(super) fn table(&self) -> Vec<f32> {
        let channels = self.mean.iter().zip(&self.std).cycle().take(3);
        let levels = |(&mean, &std): (&f64, &f64)| {
            (0..256).map(move |level| ((f64::from(level) * self.scale - mean) / std) as f32)
        };
        channels.flat_map(levels).collect()
    }
}

/// As `RGB, scale 1/255, mean 0.485,0.456,0.406, std 0.229,0.224,0.225`.
impl fmt::Display for Normalization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = |all: &[f64]| match all {
            [first, rest @ ..] if rest.iter().all(|other| other == first) => first.to_string(),
            _ => Vec::from_iter(all.iter().map(f64::to_string)).join(","),
        };
        let order = match self.mean.len() {
            1 => "grey",
            _ if self.bgr => "BGR",
            _ => "RGB",
        };
        let scale = if self.scale == 1.0 / 255.0 { "1/255".into() } else { self.scale.to_string() };
        write!(f, "{order}, scale {scale}, mean {}, std {}", listed(&self.mean), listed(&self.std))
    }
}

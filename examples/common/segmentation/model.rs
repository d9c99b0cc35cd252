//! A segmenter with what surrounds it: from a photo to its input, and from its logits to labels.

use anyhow::{Context, Result, ensure};
use image::RgbImage;
use inbounds::nn::{Parameters, Pass};
use inbounds::ops::{self, Comparison, Resize};
use inbounds::{DType, Gpu, Tensor};
use serde::{Deserialize, Serialize};

use super::mask::LabelMap;
use super::{Input, Segmenter};
use crate::common::photo;
use crate::training::trunk::{Architecture, Form, Normalisation, Trunk};

/// All that it takes to build a model again and to use it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Description {
    pub form: Form,
    /// The label of each class, as the masks have it.
    pub labels: Vec<u8>,
    pub normalisation: Normalisation,
    /// A photo with more pixels than this is shrunk.
    pub most_pixels: u32,
}

impl Description {
    pub fn new(form: Form, labels: Vec<u8>) -> Self {
        Self { form, labels, normalisation: Normalisation::IMAGENET, most_pixels: 512 * 512 }
    }

    /// The width and height at which the network sees a photo.
    pub fn seen_size(&self, size @ [width, height]: [u32; 2]) -> [u32; 2] {
        let scale = (f64::from(self.most_pixels) / f64::from(width) / f64::from(height)).sqrt();
        size.map(|side| ((f64::from(side) * scale.min(1.0)) as u32).max(1))
    }
}

pub struct Model<S> {
    pub description: Description,
    pub gpu: Gpu,
    pub segmenter: S,
    /// The frozen one.
    trunk: Option<Trunk>,
}

impl<S: Segmenter> Model<S> {
    pub fn new(parameters: &Parameters, description: &Description) -> Result<Self> {
        let Description { form, labels, .. } = description;
        ensure!(!labels.is_empty(), "the model has no classes");
        let trunk = || Trunk::new(&parameters.scope("trunk"), Architecture::ResNet18);
        Ok(Self {
            description: description.clone(),
            gpu: parameters.gpu().clone(),
            segmenter: S::new(parameters, *form, labels.len())?,
            trunk: (*form == Form::Pretrained).then(trunk).transpose()?,
        })
    }

    pub fn input(&self, photo: &RgbImage) -> Result<Input> {
        let [width, height] = self.description.seen_size(photo.dimensions().into());
        let is_shrunk = (width, height) != photo.dimensions();
        let shrunk = is_shrunk.then(|| photo::resize(photo, width, height));
        let colours = colours(&self.gpu, shrunk.as_ref().unwrap_or(photo))?;
        let normalised = self.description.normalisation.apply(&colours)?;
        let features = match &self.trunk {
            Some(trunk) => trunk.stages(&normalised, Pass::inference())?,
            None => vec![normalised],
        };
        Ok(Input { colours, features })
    }

    /// A label for each of the photo's own pixels.
    pub fn segment(&self, photo: &RgbImage) -> Result<LabelMap> {
        self.label_map(&self.segmenter.logits(&self.input(photo)?, Pass::inference())?, photo)
    }

    /// The best label at each pixel of `photo`, from `logits` that may be smaller.
    pub fn label_map(&self, logits: &Tensor, photo: &RgbImage) -> Result<LabelMap> {
        let size = [photo.height() as usize, photo.width() as usize];
        let classes = match logits.shape()[2..] == size {
            true => ops::argmax(logits, 1)?,
            false => enlarged_argmax(logits, size)?,
        };
        let label = |class: i32| self.description.labels[class as usize];
        let labels = classes.to_vec()?.into_iter().map(label).collect();
        LabelMap::from_raw(photo.width(), photo.height(), labels).context("labels are missing")
    }
}

/// The photo as `[1, 3, H, W]`, from 0 to 255.
pub fn colours(gpu: &Gpu, photo: &RgbImage) -> Result<Tensor> {
    let shape = [1, photo.height() as usize, photo.width() as usize, 3];
    Ok(ops::permute(&Tensor::from_u8(gpu, shape, photo, DType::F32)?, [0, 3, 1, 2])?)
}

/// One class at a time, since all of a large photo's logits would take gigabytes.
fn enlarged_argmax(logits: &Tensor, size: [usize; 2]) -> Result<Tensor> {
    let plane = |class| ops::resize(&ops::slice(logits, 1, class..=class)?, size, Resize::Bilinear);
    let mut highest = plane(0)?;
    let mut best = ops::broadcast_to(&Tensor::from_slice(logits.gpu(), [1], &[0])?, size)?;
    for class in 1..logits.shape()[1] {
        let plane = plane(class)?;
        let wins = ops::compare(&plane, Comparison::Greater, &highest)?;
        best = ops::select(&wins, class as i32, &best)?;
        highest = ops::maximum(&highest, &plane)?;
    }
    Ok(best)
}

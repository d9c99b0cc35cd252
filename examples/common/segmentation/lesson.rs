//! A segmenter's training examples, as the training loop takes them.

use std::marker::PhantomData;
use std::path::Path;

use anyhow::{Context, Result};
use image::imageops;
use inbounds::nn::{Optimizer, Parameters, Pass};
use inbounds::{DType, Tensor, ops};

use super::data::Example;
use super::mask::{IGNORED, LabelMap};
use super::model::{Description, Model};
use super::{Input, Segmenter};
use crate::training::cache::Cache;
use crate::training::fit::Task;
use crate::training::order::{Draw, derive_seed};
use crate::training::trunk::{self, Form};

pub struct Lesson<'a, S> {
    description: &'a Description,
    examples: &'a [Example],
    /// A file of ResNet-18, in place of the download.
    weights: Option<&'a Path>,
    /// By example, and by whether it is mirrored.
    cache: Cache<(usize, bool)>,
    segmenter: PhantomData<S>,
}

impl<'a, S: Segmenter> Lesson<'a, S> {
    pub fn new(
        description: &'a Description,
        examples: &'a [Example],
        weights: Option<&'a Path>,
    ) -> Self {
        Self { description, examples, weights, cache: Cache::default(), segmenter: PhantomData }
    }

    /// The input and the true classes of draws that have one size.
    pub fn batch(&self, model: &Model<S>, draws: &[Draw]) -> Result<(Input, Tensor)> {
        let sample = |draw: &Draw| {
            let key = (draw.index, derive_seed(draw.seed, 2) % 2 == 1);
            match self.description.form {
                Form::Pretrained => self.cache.get_or(&model.gpu, key, || self.sample(model, key)),
                _ => self.sample(model, key),
            }
        };
        let samples = draws.iter().map(sample).collect::<Result<Vec<_>>>()?;
        let joined = |part: usize| ops::concat(samples.iter().map(|sample| &sample[part]), 0);
        let features = (2..samples[0].len()).map(joined).collect::<Result<_, _>>()?;
        Ok((Input { colours: joined(1)?, features }, ops::cast(&joined(0)?, DType::I32)?))
    }

    /// An example's classes, its colours, and then its features. The cache takes only floats.
    fn sample(&self, model: &Model<S>, (index, mirrored): (usize, bool)) -> Result<Vec<Tensor>> {
        let (mut photo, mut map) = self.examples[index].load()?;
        if mirrored {
            imageops::flip_horizontal_in_place(&mut photo);
            imageops::flip_horizontal_in_place(&mut map);
        }
        let input = model.input(&photo)?;
        let [height, width] = input.size();
        let classes = self.classes(&map, [height, width]);
        let classes = Tensor::from_slice(&model.gpu, [1, height, width], &classes)?;
        Ok([classes, input.colours].into_iter().chain(input.features).collect())
    }

    /// The class at the centre of each pixel of a photo that is seen at this size.
    fn classes(&self, map: &LabelMap, [height, width]: [usize; 2]) -> Vec<f32> {
        let mut class_of = [f32::from(IGNORED); 256];
        for (class, &label) in self.description.labels.iter().enumerate() {
            class_of[usize::from(label)] = class as f32;
        }
        let (rows, columns, labels) = (map.height() as usize, map.width() as usize, map.as_raw());
        let class = |pixel: usize| {
            let row = (2 * (pixel / width) + 1) * rows / (2 * height);
            let column = (2 * (pixel % width) + 1) * columns / (2 * width);
            class_of[usize::from(labels[row * columns + column])]
        };
        (0..height * width).map(class).collect()
    }
}

impl<S: Segmenter> Task for Lesson<'_, S> {
    type Model = Model<S>;

    fn model(&self, parameters: &Parameters) -> Result<Model<S>> {
        Model::new(parameters, self.description)
    }

    fn initialise(&self, parameters: &Parameters) -> Result<()> {
        if self.description.form == Form::Pretrained {
            trunk::load_pretrained(&parameters.scope("trunk"), self.weights)?;
        }
        S::initialise(parameters)
    }

    fn examples(&self) -> usize {
        self.examples.len()
    }

    fn optimizer(&self, parameters: &Parameters, rate: f64) -> Result<Optimizer> {
        S::optimizer(parameters, rate)
    }

    /// Photos of one size go through together. None is padded, since a CRF would see the padding.
    fn loss(&self, model: &Model<S>, draws: &[Draw], pass: Pass) -> Result<Tensor> {
        let size = |draw: &Draw| self.description.seen_size(self.examples[draw.index].size);
        let (mut draws, mut total) = (draws.to_vec(), None);
        draws.sort_by_key(size);
        for (branch, alike) in (0..).zip(draws.chunk_by(|a, b| size(a) == size(b))) {
            let (input, truth) = self.batch(model, alike)?;
            let loss =
                model.segmenter.loss(&input, &truth, alike[0].progress, pass.branch(branch))?;
            let share = ops::mul(&loss, alike.len() as f64 / draws.len() as f64)?;
            total = Some(match total {
                Some(total) => ops::add(&total, &share)?,
                None => share,
            });
        }
        total.context("a batch is never empty")
    }
}

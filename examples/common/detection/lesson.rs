//! A detector's training examples, as the training loop takes them.

use std::marker::PhantomData;
use std::path::Path;

use anyhow::{Context, Result};
use image::imageops;
use inbounds::detection::Truth;
use inbounds::nn::{Parameters, Pass};
use inbounds::{Tensor, ops};

use super::data::Example;
use super::description::Description;
use super::framing::View;
use super::network::{CELL, Network};
use super::{Detector, boxes};
use crate::training::cache::Cache;
use crate::training::fit::Task;
use crate::training::order::{Draw, derive_seed};
use crate::training::trunk::{self, Form};

/// Most of an aerial photo is empty, so only one in this many of its empty tiles is trained on.
const EMPTY_TILES: usize = 4;

pub struct Lesson<'a, D> {
    description: &'a Description,
    /// A file of ResNet-18, in place of the download.
    weights: Option<&'a Path>,
    views: Vec<(&'a Example, View)>,
    pub cache: Cache<Sample>,
    detector: PhantomData<D>,
}

/// A view with its augmentation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sample {
    index: usize,
    mirrored: bool,
}

impl<'a, D: Detector> Lesson<'a, D> {
    pub fn new(
        description: &'a Description,
        examples: &'a [Example],
        weights: Option<&'a Path>,
    ) -> Self {
        let mut views = Vec::new();
        for example in examples {
            let has_objects = |view: &View| {
                example.objects.iter().any(|object| view.see(object.outline).is_some())
            };
            let (full, empty): (Vec<_>, Vec<_>) =
                description.framing.views(example.size).into_iter().partition(has_objects);
            let chosen = full.into_iter().chain(empty.into_iter().step_by(EMPTY_TILES));
            views.extend(chosen.map(|view| (example, view)));
        }
        Self { description, weights, views, cache: Cache::default(), detector: PhantomData }
    }

    /// The loss of samples that have one size once they are padded.
    fn loss_of_alike(
        &self,
        network: &Network<D>,
        samples: &[Sample],
        pass: Pass,
    ) -> Result<Tensor> {
        let sizes: Vec<_> =
            samples.iter().map(|sample| self.views[sample.index].1.shape()).collect();
        let objects = samples.iter().map(|&sample| self.objects(sample));
        let truth = Truth::new(&network.gpu, D::FORMAT, self.description.labels(), objects)?;
        network.loss(self.maps(network, samples, pass)?, &sizes, &truth, pass)
    }

    fn maps(&self, network: &Network<D>, samples: &[Sample], pass: Pass) -> Result<[Tensor; 2]> {
        let input = |Sample { index, mirrored }| {
            let (example, view) = self.views[index];
            let mut pixels = view.pixels(&example.photo()?);
            if mirrored {
                imageops::flip_horizontal_in_place(&mut pixels);
            }
            network.input(&pixels)
        };
        if self.description.form != Form::Pretrained {
            let inputs = samples.iter().map(|&sample| input(sample)).collect::<Result<Vec<_>>>()?;
            return network.trunk.forward(&ops::concat(inputs, 0)?, pass);
        }
        // One at a time, so that a sample's features do not depend on what it was first seen with.
        let maps = samples.iter().map(|&sample| {
            let compute = || Ok(network.trunk.forward(&input(sample)?, pass)?.into());
            self.cache.get_or(&network.gpu, sample, compute)
        });
        let maps = maps.collect::<Result<Vec<_>>>()?;
        let joined = |level: usize| ops::concat(maps.iter().map(|maps| &maps[level]), 0);
        Ok([joined(0)?, joined(1)?])
    }

    /// The rows and the labels of a sample's boxes.
    fn objects(&self, Sample { index, mirrored }: Sample) -> (Vec<f32>, Vec<i32>) {
        let (example, view) = self.views[index];
        let seen = example.objects.iter().filter_map(|object| {
            let outline = view.see(object.outline)?;
            let label = self.description.classes.binary_search(&object.class).ok()? as i32 + 1;
            Some((if mirrored { outline.mirrored(view.size[0].into()) } else { outline }, label))
        });
        let (outlines, labels): (Vec<_>, _) = seen.unzip();
        (boxes::rows(outlines, D::FORMAT), labels)
    }
}

impl<D: Detector> Task for Lesson<'_, D> {
    type Model = Network<D>;

    fn model(&self, parameters: &Parameters) -> Result<Network<D>> {
        Network::new(parameters, self.description)
    }

    fn initialise(&self, parameters: &Parameters) -> Result<()> {
        match self.description.form {
            Form::Pretrained => trunk::load_pretrained(&parameters.scope("trunk"), self.weights),
            _ => Ok(()),
        }
    }

    fn examples(&self) -> usize {
        self.views.len()
    }

    fn loss(&self, network: &Network<D>, draws: &[Draw], pass: Pass) -> Result<Tensor> {
        let sample = |draw: &Draw| Sample {
            index: draw.index,
            mirrored: derive_seed(draw.seed, 2) % 2 == 1,
        };
        let padded =
            |sample: &Sample| self.views[sample.index].1.shape().map(|side| side.div_ceil(CELL));
        let mut samples: Vec<_> = draws.iter().map(sample).collect();
        samples.sort_by_key(padded);
        let mut total = None;
        for (branch, alike) in (0..).zip(samples.chunk_by(|a, b| padded(a) == padded(b))) {
            let loss = self.loss_of_alike(network, alike, pass.branch(branch))?;
            let share = ops::mul(&loss, alike.len() as f64 / draws.len() as f64)?;
            total = Some(match total {
                Some(total) => ops::add(&total, &share)?,
                None => share,
            });
        }
        total.context("a batch is never empty")
    }
}

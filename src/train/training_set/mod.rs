//! The training set: from its photos to augmented examples, and from a batch of those to a loss.

#[cfg(test)]
mod tests;

use image::imageops;

use super::augmentation::{Augmentation, Change};
use super::order::Draw;
use crate::data::outline::Outline;
use crate::data::{Annotation, Class, Sample, Task};
use crate::detection::Truth;
use crate::models::Segmenter;
use crate::models::config::Description;
use crate::models::network::Network;
use crate::nn::Pass;
use crate::vision::Photo;
use crate::vision::trained::resized;
use crate::vision::view::Region;
use crate::{Gpu, Result, Tensor, ops};

/// Most of an aerial photo is empty, so only one in this many of its empty tiles is trained on.
const EMPTY_TILES: usize = 4;
/// As in CRF-RNN's paper, the FCN first learns alone, for this share of the run. A CRF would only
/// amplify its first guesses.
const WITHOUT_CRF: f64 = 0.5;

pub struct TrainingSet<'a> {
    description: &'a Description,
    views: Vec<(&'a Sample, Region)>,
    augmentation: Augmentation,
    /// The model's class for each of the data set's, and for each label of a class map.
    classes: Vec<Option<usize>>,
    class_of_label: [i32; 256],
}

/// What the host prepares of one draw.
pub struct Example {
    pub draw: Draw,
    photo: Photo,
    change: Change,
    /// That at which the network sees it.
    size: [usize; 2],
    /// The rows of the boxes, and their classes or those of the pixels.
    boxes: Vec<f32>,
    classes: Vec<i32>,
}

impl<'a> TrainingSet<'a> {
    /// `classes` has each of the data set's, with the model's.
    pub fn new(
        description: &'a Description,
        samples: &[&'a Sample],
        classes: &[(&Class, Option<usize>)],
        augmentation: Augmentation,
    ) -> Result<Self> {
        let mut views = Vec::new();
        for &sample in samples {
            let has_objects = |&region: &Region| {
                sample.annotations.iter().any(|object| is_seen(object, region, sample))
            };
            let (full, empty): (Vec<_>, Vec<_>) =
                description.framing.regions(sample.size)?.into_iter().partition(has_objects);
            views.extend(
                full.into_iter()
                    .chain(empty.into_iter().step_by(EMPTY_TILES))
                    .map(|region| (sample, region)),
            );
        }
        let mut class_of_label = [Segmenter::IGNORED; 256];
        for (label, class) in
            classes.iter().filter_map(|(own, class)| own.id.filter(|&id| id < 256).zip(*class))
        {
            class_of_label[label] = class as i32;
        }
        Ok(Self {
            description,
            views,
            augmentation,
            classes: classes.iter().map(|(_, class)| *class).collect(),
            class_of_label,
        })
    }

    /// How many examples make an epoch.
    pub fn examples(&self) -> usize {
        self.views.len()
    }

    /// Reads a draw's files. It needs no device.
    pub fn load(&self, draw: Draw) -> Result<Example> {
        let ((sample, region), change) = (self.views[draw.index], self.augmentation.of(draw));
        let (mut photo, size) =
            (sample.photo()?, self.description.framing.seen_size(region.size, change.zoom));
        if region.size != sample.size {
            let [[top, left], [height, width]] =
                [region.corner, region.size].map(|pair| pair.map(|at| at as u32));
            photo = Photo::from_image(
                imageops::crop_imm(&photo.into_image(), left, top, width, height).to_image(),
            )?;
        }
        let (boxes, classes) = match sample.class_map()? {
            Some(map) => {
                (Vec::new(), self.pixel_classes(&map, sample.size[1], region, size, &change))
            }
            None => self.objects(sample, region, size, &change),
        };
        Ok(Example { draw, photo, change, size, boxes, classes })
    }

    fn objects(
        &self,
        sample: &Sample,
        region: Region,
        [height, width]: [usize; 2],
        change: &Change,
    ) -> (Vec<f32>, Vec<i32>) {
        let (sides, mut rows, mut labels) = ([width as f64, height as f64], Vec::new(), Vec::new());
        for object in sample.annotations.iter().filter(|object| is_seen(object, region, sample)) {
            let Some(class) = self.classes[object.class] else { continue };
            let outline = object.outline.moved([1, 0].map(|axis| -(region.corner[axis] as f64)));
            let outline =
                outline.scaled([0, 1].map(|axis| sides[axis] / region.size[1 - axis] as f64));
            let flip = |outline: Outline, axis: usize| outline.flipped(axis, sides[axis]);
            let outline = (0..2).filter(|&axis| change.is_flipped[axis]).fold(outline, flip);
            match self.description.architecture.task() {
                Task::OrientedBoxes => rows.extend(outline.row()),
                _ => {
                    rows.extend((0..4).map(|edge| outline.hull()[edge].clamp(0.0, sides[edge % 2])))
                }
            }
            labels.push(class as i32 + 1);
        }
        (rows.into_iter().map(|value| value as f32).collect(), labels)
    }

    /// The class at the centre of each pixel, from a `map` with rows of `stride` labels.
    fn pixel_classes(
        &self,
        map: &[u8],
        stride: usize,
        region: Region,
        size: [usize; 2],
        change: &Change,
    ) -> Vec<i32> {
        let [rows, columns] = [0, 1].map(|axis| {
            let source = |at: usize| {
                region.corner[axis] + (2 * at + 1) * region.size[axis] / (2 * size[axis])
            };
            let mut places = Vec::from_iter((0..size[axis]).map(source));
            if change.is_flipped[1 - axis] {
                places.reverse();
            }
            places
        });
        let labels = rows
            .iter()
            .flat_map(|row| columns.iter().map(move |column| map[row * stride + column]));
        labels.map(|label| self.class_of_label[usize::from(label)]).collect()
    }

    /// The mean loss of a batch. It follows from the arguments alone.
    pub fn loss(
        &self,
        gpu: &Gpu,
        network: &Network,
        batch: &[Example],
        pass: Pass,
    ) -> Result<Tensor> {
        let images = |examples: &[&Example]| -> Result<Vec<_>> {
            let image = |own: &&Example| {
                own.change.apply(resized(gpu, self.description, &own.photo, own.size)?)
            };
            examples.iter().map(image).collect()
        };
        let mut batch = Vec::from_iter(batch);
        let segmenter = match network {
            Network::Segmenter(segmenter) => segmenter,
            Network::Detector(detector) => {
                let objects = batch.iter().map(|example| (&example.boxes, &example.classes));
                let truth = Truth::new(
                    gpu,
                    detector.box_format(),
                    self.description.classes.len() + 1,
                    objects,
                )?;
                return detector.loss(&images(&batch)?, &truth, pass.branch(0));
            }
        };
        // Photos of one size go through together. None is padded, since a CRF would see the padding.
        batch.sort_by_key(|example| example.size);
        let mut total = Tensor::zeros(gpu, [0; 0])?;
        for (branch, alike) in (0..).zip(batch.chunk_by(|a, b| a.size == b.size)) {
            let Example { size: [height, width], draw, .. } = *alike[0];
            let classes =
                Vec::from_iter(alike.iter().flat_map(|example| &example.classes).copied());
            let truth = Tensor::from_slice(gpu, [alike.len(), height, width], &classes)?;
            let uses_crf = draw.progress >= WITHOUT_CRF;
            let loss = segmenter.loss_with(
                &ops::concat(images(alike)?, 0)?,
                &truth,
                uses_crf,
                pass.branch(branch),
            )?;
            total = ops::add(&total, &ops::mul(&loss, alike.len() as f64 / batch.len() as f64)?)?;
        }
        Ok(total)
    }
}

/// A tile has the objects whose centres are in it.
fn is_seen(object: &Annotation, region: Region, sample: &Sample) -> bool {
    let edges = region.bounds().map(f64::from);
    let is_inside =
        |axis: usize| (edges[axis]..=edges[axis + 2]).contains(&object.outline.centre[axis]);
    !object.is_crowd && (region.size == sample.size || is_inside(0) && is_inside(1))
}

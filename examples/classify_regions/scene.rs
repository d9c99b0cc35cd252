//! A photo's features on the device, and classifying boxes from them.

use anyhow::{Result, ensure};
use image::RgbImage;
use inbounds::ops::{self, RoiAlign, RoiPool};
use inbounds::{Error, Gpu, Tensor};

use crate::boxes::Corners;
use crate::model::{CLASSES, ResNet18, TRUNK_STRIDE};
use crate::photo;

/// ImageNet's statistics, for values in 0..=255.
const MEAN: [f32; 3] = [0.485 * 255.0, 0.456 * 255.0, 0.406 * 255.0];
const DEVIATION: [f32; 3] = [0.229 * 255.0, 0.224 * 255.0, 0.225 * 255.0];
/// The side of the images that the network was made for.
const TRAINED_SIDE: usize = 224;
/// The side of such an image's features, which is what the head expects.
const POOLED_SIDE: usize = TRAINED_SIDE / TRUNK_STRIDE;
/// The most boxes in the head at once. More would be no faster.
const LARGEST_BATCH: usize = 64;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Pooling {
    /// ROI align: the mean of 2×2 bilinear samples in each bin, as in Mask R-CNN
    Align,
    /// ROI pool: the maximum over whole cells, as in Fast R-CNN. The network is less sure of these
    Pool,
}

/// A box and its likeliest class.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub corners: Corners,
    pub class: usize,
    pub probability: f32,
}

pub struct Scene<'a> {
    pub network: &'a ResNet18,
    /// `[1, 256, H, W]`.
    pub features: Tensor,
    /// The photo's width and height.
    pub size: [f32; 2],
    /// From the photo's pixels to those that the trunk saw, along x and y.
    scale: [f32; 2],
    pooling: Pooling,
}

impl<'a> Scene<'a> {
    /// Runs the trunk.
    pub fn new(
        gpu: &Gpu,
        network: &'a ResNet18,
        photo: &RgbImage,
        pooling: Pooling,
    ) -> Result<Self> {
        let (width, height) = trunk_size(photo.dimensions());
        let planes = if (width, height) == photo.dimensions() {
            photo::planes(photo, MEAN, DEVIATION)
        } else {
            notice!(
                "the network sees the photo at {width}x{height}; boxes keep the photo's pixels"
            );
            photo::planes(&photo::resize(photo, width, height), MEAN, DEVIATION)
        };
        let image = Tensor::from_slice(gpu, [1, 3, height as usize, width as usize], &planes)?;
        let size = [photo.width() as f32, photo.height() as f32];
        let scale = [width as f32 / size[0], height as f32 / size[1]];
        Ok(Self { network, features: network.trunk(&image)?, size, scale, pooling })
    }

    /// Classifies any number of boxes.
    pub fn classify(&self, boxes: &[Corners]) -> Result<Vec<Region>> {
        in_batches(boxes, |batch| self.logits(batch))
    }

    /// `[K, 1000]` for K boxes.
    fn logits(&self, boxes: &[Corners]) -> inbounds::Result<Tensor> {
        let (rois, scale) = (self.rois(boxes)?, 1.0 / TRUNK_STRIDE as f32);
        let pooled = match self.pooling {
            Pooling::Align => {
                let options = RoiAlign::new(POOLED_SIDE).sampling_ratio(2).aligned(true);
                ops::roi_align(&self.features, &rois, options.spatial_scale(scale))?
            }
            Pooling::Pool => ops::roi_pool(
                &self.features,
                &rois,
                RoiPool::new(POOLED_SIDE).spatial_scale(scale),
            )?,
        };
        self.network.head(&pooled)
    }

    /// `[K, 5]`: the image's index, then the corners in the pixels that the trunk saw.
    pub fn rois(&self, boxes: &[Corners]) -> inbounds::Result<Tensor> {
        let [x, y] = self.scale;
        let rows = boxes.iter().flat_map(|[x1, y1, x2, y2]| [0.0, x1 * x, y1 * y, x2 * x, y2 * y]);
        Tensor::from_slice(self.features.gpu(), [boxes.len(), 5], &rows.collect::<Vec<f32>>())
    }
}

/// The likeliest class of each box, by the `[K, 1000]` that `logits` gives for K of them. Batches
/// are halved until they fit the memory budget.
pub fn in_batches(
    boxes: &[Corners],
    logits: impl Fn(&[Corners]) -> inbounds::Result<Tensor>,
) -> Result<Vec<Region>> {
    let (mut regions, mut batch_size) = (Vec::new(), LARGEST_BATCH);
    while regions.len() < boxes.len() {
        let rest = &boxes[regions.len()..];
        let batch = &rest[..batch_size.min(rest.len())];
        match logits(batch).and_then(|logits| ops::softmax(&logits, 1)?.to_vec()) {
            Err(Error::Budget { .. } | Error::OutOfMemory { .. }) if batch.len() > 1 => {
                batch_size = batch.len() / 2;
            }
            probabilities => regions.extend(likeliest(batch, &probabilities?)?),
        }
    }
    Ok(regions)
}

fn likeliest(boxes: &[Corners], probabilities: &[f32]) -> Result<Vec<Region>> {
    ensure!(
        probabilities.iter().all(|probability| probability.is_finite()),
        "the network's scores are not numbers; its weights must be damaged"
    );
    let region = |(&corners, row): (&Corners, &[f32])| {
        let class = (0..CLASSES).fold(0, |best, i| if row[i] > row[best] { i } else { best });
        Region { corners, class, probability: row[class] }
    };
    Ok(boxes.iter().zip(probabilities.chunks(CLASSES)).map(region).collect())
}

/// The size at which the trunk sees a photo: its own, unless it is very large or tiny.
pub fn trunk_size((width, height): (u32, u32)) -> (u32, u32) {
    const MOST_PIXELS: f64 = 1024.0 * 1024.0;
    // The network knows things at about the size at which it was trained. So a photo that has to
    // shrink goes down to where its subjects are likely to have that size.
    const SHRUNK_PIXELS: f64 = 640.0 * 480.0;
    const LONGEST_SIDE: f64 = 4096.0;
    let (width, height) = (f64::from(width), f64::from(height));
    let (pixels, longer) = (width * height, width.max(height));
    let scale = match pixels > MOST_PIXELS {
        true => (SHRUNK_PIXELS / pixels).sqrt(),
        false => (TRAINED_SIDE as f64 / longer).max(1.0),
    };
    let scale = scale.min(LONGEST_SIDE / longer);
    let side = |side: f64| (side * scale).round().max(1.0) as u32;
    (side(width), side(height))
}

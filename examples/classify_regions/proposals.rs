//! Finding boxes when the user gives none.
//!
//! The network is a classifier, with no part that proposes boxes. So a grid of windows is scored
//! roughly, NMS drops the overlapping ones, the best are classified properly, and NMS runs again.

use anyhow::Result;
use inbounds::ops::{self, Nms, RoiAlign};
use inbounds::{Gpu, Tensor};

use crate::boxes::Corners;
use crate::model::{CLASSES, TRUNK_STRIDE};
use crate::scene::{self, Region, Scene};

/// The sides of the windows, as shares of the photo's.
const SHARES: [f32; 5] = [1.0, 0.8, 0.6, 0.45, 0.33];
/// How many windows go through the whole head, in all and of one class.
const FINALISTS: usize = 16;
const FINALISTS_PER_CLASS: usize = 4;
const LEAST_PROBABILITY: f32 = 0.5;

/// The regions of which the network is surest, best first. There is at least one.
pub fn find(scene: &Scene<'_>) -> Result<Vec<Region>> {
    let gpu = scene.features.gpu();
    let rough = sure(score_roughly(scene, &windows(scene.size))?);
    let mut taken = [0; CLASSES];
    let finalists =
        suppress_by_class(gpu, &rough, &fits(&rough), 0.5)?.into_iter().filter(|region| {
            taken[region.class] += 1;
            taken[region.class] <= FINALISTS_PER_CLASS
        });
    let finalists: Vec<_> = finalists.take(FINALISTS).map(|region| region.corners).collect();

    // Windows of one class that overlap at all show one thing. The first of them fits it best.
    let regions = sure(scene.classify(&finalists)?);
    let ranks: Vec<_> = (0..regions.len()).map(|rank| -(rank as f32)).collect();
    let things = suppress_by_class(gpu, &regions, &ranks, 0.0)?;
    let probabilities: Vec<_> = things.iter().map(|region| region.probability).collect();
    suppress_overlaps(gpu, &things, &probabilities, Nms::new(0.3))
}

/// Windows of several sizes and shapes, each a quarter of its side or less from the next.
pub fn windows([width, height]: [f32; 2]) -> Vec<Corners> {
    let spans = |size: f32, share: f32| {
        let steps = (4.0 * (1.0 - share) / share).ceil();
        (0..=steps as u32).map(move |step| {
            let start = (1.0 - share) * step as f32 / steps.max(1.0);
            ((start * size).floor(), ((start + share) * size).ceil().min(size))
        })
    };
    let mut windows = Vec::new();
    for (across, down) in SHARES.into_iter().flat_map(|across| SHARES.map(|down| (across, down))) {
        let aspect = across * width / (down * height);
        if across == down || (0.5..=2.0).contains(&aspect) {
            for (y1, y2) in spans(height, down) {
                windows.extend(spans(width, across).map(|(x1, x2)| [x1, y1, x2, y2]));
            }
        }
    }
    windows
}

/// Runs the head's convolutions once over the whole photo, so that a window costs only a mean and
/// the last linear layer.
fn score_roughly(scene: &Scene<'_>, windows: &[Corners]) -> Result<Vec<Region>> {
    let features = scene.network.last_stage(&scene.features)?;
    // Not `aligned`: cell i is centred on pixel 32i, and half a cell this large would show.
    let mean = RoiAlign::new(1).spatial_scale(0.5 / TRUNK_STRIDE as f32);
    scene::in_batches(windows, |batch| {
        scene.network.classifier(&ops::roi_align(&features, &scene.rois(batch)?, mean)?)
    })
}

/// The regions that reach [`LEAST_PROBABILITY`], or the likeliest if none does.
fn sure(mut regions: Vec<Region>) -> Vec<Region> {
    let best = regions.iter().fold(0.0, |best, region| region.probability.max(best));
    regions.retain(|region| region.probability >= LEAST_PROBABILITY.min(best));
    regions
}

/// How well each window fits its thing. Probability alone would favour the most telling detail. So
/// a window gains by each pixel with over half the peak evidence for its class, and loses by the
/// rest.
fn fits(regions: &[Region]) -> Vec<f32> {
    // The log of the odds against chance, which is close to a mean over the window's pixels.
    let evidence = |region: &Region| {
        (CLASSES as f32 * region.probability / (1.0 - region.probability).max(1e-6)).ln()
    };
    let fit = |region: &Region| {
        let peers = regions.iter().filter(|other| other.class == region.class);
        let (peak, [x1, y1, x2, y2]) = (peers.map(evidence).fold(0.0, f32::max), region.corners);
        (evidence(region) - 0.5 * peak) * (x2 - x1) * (y2 - y1)
    };
    regions.iter().map(fit).collect()
}

fn suppress_by_class(
    gpu: &Gpu,
    regions: &[Region],
    scores: &[f32],
    iou: f64,
) -> Result<Vec<Region>> {
    let classes: Vec<_> = regions.iter().map(|region| region.class as i32).collect();
    let classes = Tensor::from_slice(gpu, [regions.len()], &classes)?;
    suppress_overlaps(gpu, regions, scores, Nms::new(iou).classes(&classes))
}

/// The regions that NMS keeps, by falling score.
fn suppress_overlaps(
    gpu: &Gpu,
    regions: &[Region],
    scores: &[f32],
    nms: Nms<'_>,
) -> Result<Vec<Region>> {
    let corners: Vec<_> = regions.iter().flat_map(|region| region.corners).collect();
    let corners = Tensor::from_slice(gpu, [regions.len(), 4], &corners)?;
    let keep = ops::nms(&corners, &Tensor::from_slice(gpu, [regions.len()], scores)?, nms)?;
    Ok(keep.to_vec::<i32>()?.into_iter().map(|index| regions[index as usize]).collect())
}

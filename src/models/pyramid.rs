//! The feature pyramid, and pooling each region from the level that suits its size.

use crate::nn::{Conv, Init, Parameters, Pass};
use crate::ops::{self, Conv2d, Resize, RoiAlign};
use crate::{Error, Result, Tensor};

/// A region of this side is pooled at a stride of 16, as an ImageNet classifier would see it.
const CANONICAL_SIDE: f32 = 224.0;

/// Gives a trunk's maps one number of channels, and adds to each what the coarser ones know:
/// torchvision's `FeaturePyramidNetwork`, under its names.
#[derive(Clone, Debug)]
pub struct FeaturePyramid {
    /// From fine to coarse: the lateral convolution, and the one that smooths the sum.
    levels: Vec<[Conv; 2]>,
}

impl FeaturePyramid {
    /// Adds its weights to `scope`. `inputs` are the channels of the maps, from fine to coarse.
    pub fn new(scope: &Parameters, inputs: &[usize], outputs: usize) -> Result<Self> {
        let layer = |name: &str, index: usize, inputs: usize, kernel: usize| {
            let bound = (3.0 / (inputs as f64 * (kernel * kernel) as f64)).sqrt();
            let builder = Conv::builder(inputs, outputs, kernel).init(Init::Uniform(bound));
            let scope = scope.scope(format!("{name}.{index}.0"));
            builder.options(Conv2d::new().padding(kernel / 2)).build(&scope)
        };
        let levels = inputs.iter().enumerate().map(|(index, &inputs)| {
            Ok([
                layer("inner_blocks", index, inputs, 1)?,
                layer("layer_blocks", index, outputs, 3)?,
            ])
        });
        Ok(Self { levels: levels.collect::<Result<_>>()? })
    }

    /// For each of `maps`, one of the same height and width.
    pub fn forward(&self, maps: &[Tensor], pass: Pass) -> Result<Vec<Tensor>> {
        if maps.len() != self.levels.len() || maps.iter().any(|map| map.shape().len() != 4) {
            let shapes = Vec::from_iter(maps.iter().map(Tensor::shape));
            let message =
                format!("it takes {} maps [N, C, H, W], not {shapes:?}", self.levels.len());
            return Err(Error::Shape { op: "FeaturePyramid::forward", message });
        }
        let (mut coarser, mut outputs) = (None, Vec::new());
        for ([lateral, smooth], map) in self.levels.iter().zip(maps).rev() {
            let sum = match &coarser {
                None => lateral.forward(map, pass)?,
                Some(coarser) => {
                    let enlarged = ops::resize(coarser, size(map), Resize::Nearest)?;
                    lateral.forward_with_residual(map, &enlarged, pass)?
                }
            };
            outputs.insert(0, smooth.forward(&sum, pass)?);
            coarser = Some(sum);
        }
        Ok(outputs)
    }
}

/// [`ops::roi_align`] of each of `rois`, `[K, 5]`, on one of a pyramid's `maps`: torchvision's
/// `MultiScaleRoIAlign`. This call waits for the device.
///
/// The first map has `finest_stride`, and each next one twice that; this replaces the options'
/// scale. A box goes to the largest stride that is at most √area / 14, or else to the first.
pub fn multi_level_roi_align(
    maps: &[Tensor],
    finest_stride: usize,
    rois: &Tensor,
    options: RoiAlign,
) -> Result<Tensor> {
    const OP: &str = "multi_level_roi_align";
    if maps.is_empty() || finest_stride == 0 {
        let message = "it needs a map, and a stride of at least 1".into();
        return Err(Error::InvalidArgument { op: OP, message });
    }
    if !matches!(rois.shape(), [_, 5]) {
        let message = format!("rois must be [K, 5], but is {:?}", rois.shape());
        return Err(Error::Shape { op: OP, message });
    }
    pool_by_level(maps, finest_stride, rois, |map, rois, scale| {
        ops::roi_align(map, rois, options.spatial_scale(scale))
    })
}

/// Has `pool` take each level's share of `rois`, upright or rotated, with the map's scale.
pub(super) fn pool_by_level(
    maps: &[Tensor],
    finest_stride: usize,
    rois: &Tensor,
    pool: impl Fn(&Tensor, &Tensor, f64) -> Result<Tensor>,
) -> Result<Tensor> {
    let scale = |level: usize| 0.5f64.powi(level as i32) / finest_stride as f64;
    if maps.len() == 1 || rois.is_empty() {
        return pool(&maps[0], rois, scale(0));
    }
    let mut members = vec![Vec::new(); maps.len()];
    for (index, roi) in (0..).zip(rois.to_vec::<f32>()?.chunks(rois.shape()[1])) {
        let area = match *roi {
            [_, x1, y1, x2, y2] => (x2 - x1) * (y2 - y1),
            _ => roi[3] * roi[4],
        };
        let octave = 4.0 + (area.sqrt() / CANONICAL_SIDE).log2() + 1e-6;
        let level = (octave - (finest_stride as f32).log2()).floor() as usize;
        members[level.min(maps.len() - 1)].push(index);
    }
    let pick = |rows: &Tensor, indices: &[i32]| {
        ops::gather(rows, 0, &Tensor::from_slice(rois.gpu(), [indices.len()], indices)?)
    };
    let mut parts = Vec::new();
    for (level, members) in members.iter().enumerate().filter(|(_, members)| !members.is_empty()) {
        parts.push(pool(&maps[level], &pick(rois, members)?, scale(level))?);
    }
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }
    let mut places = vec![0; rois.shape()[0]];
    (0..).zip(members.concat()).for_each(|(place, index)| places[index as usize] = place);
    pick(&ops::concat(&parts, 0)?, &places)
}

/// The height and width of `[N, C, H, W]`.
pub(super) fn size(map: &Tensor) -> [usize; 2] {
    [2, 3].map(|axis| map.shape()[axis])
}

//! From a plane of scores for each object to its mask in the photo.

use super::Image;
use super::image::warn_of_nan;
use super::sample::{Side, above};
use crate::vision::Mask;
use crate::{Result, Tensor, ops};

pub struct Planes<'a> {
    image: &'a Image<'a>,
    /// `[N, H, W]`.
    planes: Tensor,
    threshold: f32,
    /// The greatest value in each column of each plane, and in each row.
    peaks: [Vec<f32>; 2],
}

impl<'a> Planes<'a> {
    /// A mask has the pixels at which its plane is above `threshold`.
    pub fn new(image: &'a Image<'a>, planes: Tensor, threshold: f32) -> Result<Self> {
        let (_, planes) = image.shaped::<3>(planes)?;
        let peaks = [ops::max(&planes, [1])?.to_vec::<f32>()?, ops::max(&planes, [2])?.to_vec()?];
        if peaks[0].iter().any(|peak| peak.is_nan()) {
            warn_of_nan();
        }
        Ok(Self { image, planes, threshold, peaks })
    }

    fn peaks(&self, plane: usize, axis: usize) -> &[f32] {
        let cells = self.planes.shape()[2 - axis];
        &self.peaks[axis][plane * cells..][..cells]
    }

    pub fn peak(&self, plane: usize) -> f32 {
        self.peaks(plane, 0).iter().copied().fold(f32::NEG_INFINITY, f32::max)
    }

    /// The mask of a plane that covers the box `covered` of the photo, cut to the box `within`.
    pub fn mask(&self, plane: usize, covered: [f32; 4], within: [f32; 4]) -> Result<Mask> {
        let (image, mut mask) = (self.image, Mask::empty(self.image.view.photo));
        // Columns come first, as in the mask's runs.
        let values = ops::slice(&self.planes, 0, plane..=plane)?;
        let side = |axis: usize| {
            let (peaks, covered) = (self.peaks(plane, axis), [covered[axis], covered[axis + 2]]);
            let is_above = |&peak: &f32| peak > self.threshold || peak.is_nan();
            let cells = [peaks.iter().position(is_above)?, peaks.iter().rposition(is_above)? + 1];
            // Only pixels within a cell of those above the threshold can be so too.
            let pitch = (covered[1] - covered[0]) / peaks.len() as f32;
            let start = covered[0] + (cells[0] as f32 - 1.0).max(0.0) * pitch - 0.5;
            let end = covered[0] + (cells[1] + 1).min(peaks.len()) as f32 * pitch - 0.5;
            let [start, end] =
                [start.max(within[axis]), end.min(within[axis + 2])].map(|at| at.ceil() as usize);
            Some(Side { covered, pixels: start..end.min(image.view.photo[1 - axis]) })
        };
        let Some(sides) = side(0).zip(side(1)) else { return Ok(mask) };
        let (values, reduce) =
            (ops::permute(&values, [0, 2, 1])?, |block| above(&block, self.threshold));
        image.sampler().sample(
            &values,
            sides.into(),
            image.is_smooth,
            reduce,
            |[x, mut y], column: &[i32]| {
                for run in column.chunk_by(PartialEq::eq) {
                    if run[0] != 0 {
                        mask.push(x, y..y + run.len());
                    }
                    y += run.len();
                }
            },
        )?;
        Ok(mask)
    }
}

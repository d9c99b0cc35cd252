//! Enlarging a model's planes to the pixels of a photo, a block at a time.

use std::ops::Range;

use crate::gpu::Call;
use crate::ops::resize::{Filter, Interpolation, resample};
use crate::{Element, Result, Tensor, ops};

/// The values of one block, over all its planes.
const BLOCK: usize = 1 << 22;
const BILINEAR: Interpolation =
    Interpolation { filter: Filter::Linear, antialias: false, inside_only: false };

/// One axis of the planes.
#[derive(Clone)]
pub struct Side {
    /// Where its first cell starts and its last one ends, in the photo.
    pub covered: [f32; 2],
    /// The pixels that are wanted.
    pub pixels: Range<usize>,
}

/// Enlarges planes for a photo of this size.
pub struct Sampler<'a> {
    pub call: Call<'a>,
    pub photo: [usize; 2],
}

impl Sampler<'_> {
    /// Samples `planes` `[C, A, B]` at the centres of the pixels, and lets `reduce` make one value
    /// of each pixel's `C`. `take` gets them in order, with the first pixel's place on both axes, in
    /// pieces that each lie on one line.
    pub fn sample<T: Element>(
        &self,
        planes: &Tensor,
        sides: [Side; 2],
        is_smooth: bool,
        reduce: impl Fn(Tensor) -> Result<Tensor>,
        mut take: impl FnMut([usize; 2], &[T]),
    ) -> Result<()> {
        let &[channels @ (1..), (1..), (1..)] = planes.shape() else {
            return Err(self.call.bad_shape("for this photo, the model gave an empty map"));
        };
        let pixels = (BLOCK / channels).max(1);
        let along = sides[1].pixels.len().clamp(1, pixels);
        let parts = |axis: usize, length: usize| {
            let Range { start, end } = sides[axis].pixels;
            (start..end).step_by(length).map(move |first| first..end.min(first + length))
        };
        for lines in parts(0, pixels / along) {
            for part in parts(1, along) {
                let taps = |axis: usize, wanted: &Range<usize>| {
                    let (cells, [start, end]) =
                        (planes.shape()[1 + axis], sides[axis].covered.map(f64::from));
                    let position = |pixel: usize| {
                        let cell = ((wanted.start + pixel) as f64 + 0.5 - start) / (end - start)
                            * cells as f64;
                        let cell = if is_smooth { cell - 0.5 } else { cell.floor() };
                        cell.max(0.0).min((cells - 1) as f64)
                    };
                    Ok((1 + axis, BILINEAR.taps(self.call, [cells, wanted.len()], 1.0, position)?))
                };
                let block = resample(self.call, planes, vec![taps(0, &lines)?, taps(1, &part)?])?;
                let values = reduce(block)?.to_vec::<T>()?;
                for (line, values) in lines.clone().zip(values.chunks(part.len())) {
                    take([line, part.start], values);
                }
            }
        }
        Ok(())
    }

    /// As [`sample`](Self::sample), for planes that cover this box, over all the photo's rows.
    pub fn sample_all<T: Element + bytemuck::Pod>(
        &self,
        planes: &Tensor,
        [x1, y1, x2, y2]: [f32; 4],
        is_smooth: bool,
        reduce: impl Fn(Tensor) -> Result<Tensor>,
    ) -> Result<Vec<T>> {
        let [height, width] = self.photo;
        let sides = [
            Side { covered: [y1, y2], pixels: 0..height },
            Side { covered: [x1, x2], pixels: 0..width },
        ];
        let mut all = crate::error::zeroed(self.call.op, height * width)?;
        self.sample(planes, sides, is_smooth, reduce, |[y, x], values: &[T]| {
            all[y * width + x..][..values.len()].copy_from_slice(values);
        })?;
        Ok(all)
    }
}

/// 1 where `values` are above `threshold`.
pub fn above(values: &Tensor, threshold: f32) -> Result<Tensor> {
    ops::compare(values, ops::Comparison::Greater, threshold)
}

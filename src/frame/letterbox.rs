//! Resizing a frame into a fixed size, keeping its proportions.

use super::Frame;
use crate::gpu::{Axis, Call, Cost, Kernel, Span};
use crate::ops::Size2d;
use crate::{DType, Result, Tensor};

const MAX_SIDE: usize = 1 << 15;
/// The most pixels along an axis that an antialiased output reads. A wider filter takes every n-th.
const MOST_TAPS: usize = 128;

/// Options for [`Frame::letterbox`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Letterbox {
    pub(super) size: [usize; 2],
    fill: [u8; 3],
    mean: [f32; 3],
    std: [f32; 3],
}

impl Letterbox {
    /// An output of this height and width, each at most 32,768, with values from 0 to 1.
    pub fn new(size: impl Into<Size2d>) -> Self {
        Self { size: size.into().0, fill: [114; 3], mean: [0.0; 3], std: [1.0; 3] }
    }

    /// The red, green and blue of the bars, which are normalised like the pixels. The default is
    /// the grey that YOLO models are trained with, 114.
    pub fn fill(self, rgb: [u8; 3]) -> Self {
        Self { fill: rgb, ..self }
    }

    /// Makes each of red, green and blue `(byte / 255 − mean) / std`.
    pub fn normalize(self, mean: [f32; 3], std: [f32; 3]) -> Self {
        Self { mean, std, ..self }
    }

    /// The mean and the inverse of the deviation, for pixels from 0 to 255.
    fn in_levels(self) -> ([f32; 3], [f32; 3]) {
        (self.mean.map(|mean| 255.0 * mean), self.std.map(|std| 1.0 / (255.0 * std)))
    }
}

/// Where a frame lies in its letterboxed tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    // Each is a height and a width.
    frame: [usize; 2],
    pub(crate) content: [usize; 2],
    /// Negative where the output is cut from the content.
    pub(super) origin: [isize; 2],
}

/// A lookup table for resized pixels. They are first rounded to bytes, as if the resized frame had
/// been stored, and the table then replaces the normalisation.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "vision"), allow(dead_code))]
pub(crate) struct Levels<'a> {
    /// `[3, 256]`: each output channel's value for each level.
    pub table: &'a Tensor,
    pub is_bgr: bool,
    /// Every channel gets the luma.
    pub is_grey: bool,
    pub resizer: Resizer,
}

/// Which library's bilinear resize of bytes to reproduce. Each rounds in its own way, and that
/// shows in a network's results.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "vision"), allow(dead_code))]
pub(crate) enum Resizer {
    /// In fixed point.
    OpenCv,
    /// Rounds after each axis, and smooths what shrinks.
    Pillow,
    /// Rounds after each axis.
    Torch,
}

impl Placement {
    /// A `frame` that is resized to `content`, of at most 65,535 a side, and put at `origin`.
    pub(crate) fn at(frame: [usize; 2], content: [usize; 2], origin: [isize; 2]) -> Self {
        Self { frame, content, origin }
    }

    fn centred(frame: [usize; 2], output: [usize; 2]) -> Self {
        let ([height, width], [rows, columns]) =
            (frame.map(|side| side as u64), output.map(|side| side as u64));
        // The scale, as a fraction, at which the frame just fits.
        let (to, from) =
            if rows * width <= columns * height { (rows, height) } else { (columns, width) };
        let content = [height, width].map(|side| ((2 * side * to + from) / (2 * from)).max(1));
        let content = content.map(|side| side as usize);
        Self::at(frame, content, [0, 1].map(|axis| (output[axis] - content[axis]) as isize / 2))
    }

    /// The part of the tensor that the frame covers, as `[x1, y1, x2, y2]`. The rest is bars.
    pub fn content(&self) -> [usize; 4] {
        let ([top, left], [height, width]) = (self.origin.map(|at| at as usize), self.content);
        [left, top, left + width, top + height]
    }

    /// The frame's coordinates of the tensor's point `[x, y]`. In both, pixel `i` spans `i` to
    /// `i + 1`. A point in the bars comes out beyond the frame.
    pub fn point_to_frame(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        [(x, 1), (y, 0)].map(|(at, axis)| {
            let inside = f64::from(at) - self.origin[axis] as f64;
            (inside * self.frame[axis] as f64 / self.content[axis] as f64) as f32
        })
    }

    /// The frame's coordinates of the tensor's box `[x1, y1, x2, y2]`, clipped to the frame.
    pub fn box_to_frame(&self, [x1, y1, x2, y2]: [f32; 4]) -> [f32; 4] {
        let [height, width] = self.frame.map(|side| side as f32);
        let [[x1, y1], [x2, y2]] = [[x1, y1], [x2, y2]]
            .map(|corner| self.point_to_frame(corner))
            .map(|[x, y]| [x.clamp(0.0, width), y.clamp(0.0, height)]);
        [x1, y1, x2, y2]
    }

    /// Half the filter's height and width, in the frame's pixels.
    pub(super) fn radius(&self, levels: Option<Levels<'_>>) -> [f64; 2] {
        let is_smooth = levels.is_some_and(|levels| levels.resizer == Resizer::Pillow);
        let shrinkage = [0, 1].map(|axis| self.frame[axis] as f64 / self.content[axis] as f64);
        shrinkage.map(|factor| if is_smooth { factor.max(1.0) } else { 1.0 })
    }

    /// The frame's pixels that the output's `cells` along `axis` are made from, by a filter that
    /// takes `reach` of them on either side.
    pub(super) fn taps(&self, axis: usize, cells: Span, reach: usize) -> Span {
        let (size, content) = (self.frame[axis], self.content[axis]);
        let from_origin = |cell: usize| cell as i64 - self.origin[axis] as i64;
        let cells = Span::clipped(from_origin(cells.start), from_origin(cells.end), content);
        if cells.is_empty() {
            return Span::all(0);
        }
        let (size64, content) = (size as i64, content as i64);
        let next = |cell: usize| ((2 * cell as i64 + 1) * size64 + content) / (2 * content);
        Span::clipped(next(cells.start) - reach as i64, next(cells.end - 1) + reach as i64, size)
    }
}

pub(crate) fn letterbox_kernel(has_levels: bool) -> Kernel {
    Kernel::new("letterbox").with("has_levels", has_levels)
}

impl Frame {
    /// The frame as an RGB tensor `[1, 3, H, W]`: as large as fits with its proportions kept,
    /// centred between bars, and normalised. Also returns the way back to the frame's coordinates.
    ///
    /// Resizing is bilinear between pixel centres with no antialiasing, as OpenCV's default is.
    pub fn letterbox(&self, options: Letterbox) -> Result<(Tensor, Placement)> {
        let call = Call::new("Frame::letterbox", &self.gpu);
        let Letterbox { size: [height, width], mean, std, .. } = options;
        if height == 0 || width == 0 {
            return Err(call.bad_argument(format!("size [{height}, {width}] must be at least 1")));
        }
        if height.max(width) > MAX_SIDE {
            return Err(call.too_large(format!(
                "size [{height}, {width}] is past the limit of {MAX_SIDE} a side; use a smaller one"
            )));
        }
        let (shift, inverse_std) = options.in_levels();
        if !(shift.iter().all(|m| m.is_finite()) && inverse_std.iter().all(|s| s.is_normal())) {
            return Err(call.bad_argument(format!(
                "mean {mean:?} and std {std:?} must be finite, and std must not be zero"
            )));
        }
        let placement = Placement::centred(self.layout.size, [height, width]);
        Ok((self.place(call.op, placement, options, None)?, placement))
    }

    /// The frame at `placement` in a tensor `[1, 3, H, W]`. `levels` replace the normalisation.
    pub(crate) fn place(
        &self,
        op: &'static str,
        placement: Placement,
        options: Letterbox,
        levels: Option<Levels<'_>>,
    ) -> Result<Tensor> {
        let (call, &Self { corner, row_words, .. }) = (Call::new(op, &self.gpu), self);
        let (format, size, [height, width]) = (self.layout.format, self.layout.size, options.size);
        let radius = placement.radius(levels);
        let reach = radius.map(|radius| radius.ceil() as usize);
        // An odd step does not alias with a pattern of every other pixel.
        let step = reach.map(|reach| (2 * reach).div_ceil(MOST_TAPS) | 1);
        let [down, across] = [0, 1].map(|axis| (2 * reach[axis]).div_ceil(step[axis]) as u64);
        let mut channels = format.channels();
        if levels.is_some_and(|levels| levels.is_bgr && !levels.is_grey) {
            channels.reverse();
        }

        let output = call.output(&[1, 3, height, width], DType::F32)?;
        let axes = [Axis::parallel("rows", height), Axis::parallel("columns", width)];
        let words = [self.storage.words() / row_words, row_words];
        let job = (call.job(letterbox_kernel(levels.is_some()), axes))
            .param("size", size)
            .param("corner", corner.map(|at| at as u32))
            .param("content", placement.content)
            .param("origin", placement.origin.map(|at| at as u32))
            .param("pixel_bytes", format.bytes())
            .param("channels", channels)
            .param("fill", options.fill.map(f32::from))
            .read("frame", &self.storage, words, |tile| {
                let [rows, columns] = [0, 1].map(|axis| {
                    let Span { start, end } = placement.taps(axis, tile[axis], reach[axis]);
                    if start == end {
                        return Span::all(0);
                    }
                    let unit = [1, format.bytes()][axis];
                    let [start, end] = [start, end].map(|at| corner[axis].wrapping_add(at) * unit);
                    Span::new(start, end)
                });
                [rows, columns.blocks(4)]
            })
            .write("output", output.storage(), [3, height, width], |[rows, columns]| {
                [Span::all(3), rows, columns]
            });
        let job = match levels {
            Some(Levels { table, is_grey, resizer, .. }) => {
                call.expect("the model", table, DType::F32)?;
                (job.param("radius", radius.map(|radius| radius as f32)))
                    .param("reach", reach)
                    .param("step", step)
                    .param("is_fixed_point", u32::from(resizer == Resizer::OpenCv))
                    .param("is_grey", u32::from(is_grey))
                    .read("levels", table.storage(), [3, 256], |_| [Span::all(3), Span::all(256)])
            }
            None => {
                let (mean, inverse_std) = options.in_levels();
                job.param("mean", mean).param("inverse_std", inverse_std)
            }
        };
        job.run(|[rows, columns]| {
            let steps = if levels.is_none() { 0 } else { down * (across + 2) + 1 };
            Cost::flat(
                Cost::product([rows.len(), columns.len()]),
                128,
                3 * down * across + 6,
                steps,
            )
        })?;
        Ok(output)
    }
}

//! Resizing a frame into a fixed size, keeping its proportions.

use super::Frame;
use crate::gpu::{Axis, Call, Cost, Kernel, Span};
use crate::ops::Size2d;
use crate::{DType, Result, Tensor};

/// The shader's exact positions take twice the square of a side in 31 bits.
const MAX_SIDE: usize = 1 << 15;

/// Options for [`Frame::letterbox`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Letterbox {
    size: [usize; 2],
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
}

/// Where a frame lies in its letterboxed tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    // Each is a height and a width.
    frame: [usize; 2],
    content: [usize; 2],
    origin: [usize; 2],
}

impl Placement {
    fn new(frame: [usize; 2], output: [usize; 2]) -> Self {
        let ([height, width], [rows, columns]) =
            (frame.map(|side| side as u64), output.map(|side| side as u64));
        // The scale, as a fraction, at which the frame just fits.
        let (to, from) =
            if rows * width <= columns * height { (rows, height) } else { (columns, width) };
        let content = [height, width].map(|side| ((2 * side * to + from) / (2 * from)).max(1));
        let content = content.map(|side| side as usize);
        Self { frame, content, origin: [0, 1].map(|axis| (output[axis] - content[axis]) / 2) }
    }

    /// The part of the tensor that the frame covers, as `[x1, y1, x2, y2]`. The rest is bars.
    pub fn content(&self) -> [usize; 4] {
        let ([top, left], [height, width]) = (self.origin, self.content);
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

    /// The frame's pixels that the output's `cells` along `axis` are made from.
    fn taps(&self, axis: usize, cells: Span) -> Span {
        let (size, content) = (self.frame[axis], self.content[axis]);
        let from_origin = |cell: usize| cell as i64 - self.origin[axis] as i64;
        let cells = Span::clipped(from_origin(cells.start), from_origin(cells.end), content);
        if cells.is_empty() {
            return Span::all(0);
        }
        let (size64, content) = (size as i64, content as i64);
        let next = |cell: usize| ((2 * cell as i64 + 1) * size64 + content) / (2 * content);
        Span::clipped(next(cells.start) - 1, next(cells.end - 1) + 1, size)
    }
}

pub(crate) fn letterbox_kernel() -> Kernel {
    Kernel::new("letterbox")
}

impl Frame {
    /// The frame as an RGB tensor `[1, 3, H, W]`: as large as fits with its proportions kept,
    /// centred between bars, and normalised. Also returns the way back to the frame's coordinates.
    ///
    /// Resizing is bilinear between pixel centres with no antialiasing, as OpenCV's default is.
    pub fn letterbox(&self, options: Letterbox) -> Result<(Tensor, Placement)> {
        let call = Call::new("Frame::letterbox", &self.gpu);
        let Letterbox { size: [height, width], fill, mean, std } = options;
        if height == 0 || width == 0 {
            return Err(call.bad_argument(format!("size [{height}, {width}] must be at least 1")));
        }
        if height.max(width) > MAX_SIDE {
            return Err(call.too_large(format!(
                "size [{height}, {width}] is past the limit of {MAX_SIDE} a side; use a smaller one"
            )));
        }
        let (shift, inverse_std) = (mean.map(|m| 255.0 * m), std.map(|s| 1.0 / (255.0 * s)));
        if !(shift.iter().all(|m| m.is_finite()) && inverse_std.iter().all(|s| s.is_normal())) {
            return Err(call.bad_argument(format!(
                "mean {mean:?} and std {std:?} must be finite, and std must not be zero"
            )));
        }

        let (format, size) = (self.layout.format, self.layout.size);
        let placement = Placement::new(size, [height, width]);
        let output = call.output(&[1, 3, height, width], DType::F32)?;
        let axes = [Axis::parallel("rows", height), Axis::parallel("columns", width)];
        let words = [size[0], self.storage.words() / size[0]];
        call.job(letterbox_kernel(), axes)
            .param("size", size)
            .param("content", placement.content)
            .param("origin", placement.origin)
            .param("pixel_bytes", format.bytes())
            .param("channels", format.channels())
            .param("fill", fill.map(f32::from))
            .param("mean", shift)
            .param("inverse_std", inverse_std)
            .read("frame", &self.storage, words, |[rows, columns]| {
                let Span { start, end } = placement.taps(1, columns);
                let bytes = Span::new(start * format.bytes(), end * format.bytes());
                [placement.taps(0, rows), bytes.blocks(4)]
            })
            .write("output", output.storage(), [3, height, width], |[rows, columns]| {
                [Span::all(3), rows, columns]
            })
            .run(|[rows, columns]| {
                Cost::flat(Cost::product([rows.len(), columns.len()]), 128, 15, 0)
            })?;
        Ok((output, placement))
    }
}

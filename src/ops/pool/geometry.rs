//! A pool's options, and where its windows lie.

use crate::gpu::{Call, Job, Span};
use crate::ops::{Padding, Size2d};
use crate::tensor::MAX_ELEMENTS;
use crate::{Result, Tensor};

/// The options of [`max_pool2d`](super::max_pool2d) and [`avg_pool2d`](super::avg_pool2d).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Pool2d {
    kernel: Size2d,
    stride: Size2d,
    padding: Padding,
    ceil_mode: bool,
    count_include_pad: bool,
}

impl Pool2d {
    /// Windows of this size, side by side, with no padding.
    pub fn new(kernel: impl Into<Size2d>) -> Self {
        let (kernel, padding) = (kernel.into(), Padding::default());
        Self { kernel, stride: kernel, padding, ceil_mode: false, count_include_pad: true }
    }

    /// The step between windows. The default is the kernel's size.
    pub fn stride(self, stride: impl Into<Size2d>) -> Self {
        Self { stride: stride.into(), ..self }
    }

    /// Cells around the input, fewer on each side than the kernel's size. They never win a
    /// maximum, and add zero to an average.
    pub fn padding(self, padding: impl Into<Padding>) -> Self {
        Self { padding: padding.into(), ..self }
    }

    /// Whether a last window may hang over the bottom and right edges, as long as it holds some
    /// of the input. Off by default.
    pub fn ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }

    /// Whether an average counts the padding in its divisor. On by default.
    pub fn count_include_pad(self, count_include_pad: bool) -> Self {
        Self { count_include_pad, ..self }
    }
}

/// The windows along the rows or the columns. Each holds at least one cell of the input.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub size: usize,
    pub pooled: usize,
    pub kernel: usize,
    pub stride: usize,
    before: usize,
    /// The padded coordinates that an average counts.
    counted: Span,
}

impl Side {
    /// The offsets in a window at which some window meets the input.
    pub fn taps(self) -> Span {
        let first = self.before.saturating_sub((self.pooled - 1) * self.stride);
        Span::new(first, self.kernel.min(self.before + self.size))
    }

    /// The cells that these `taps` of these `windows` read.
    pub fn cells(self, windows: Span, taps: Span) -> Span {
        let corner = |window: usize| (window * self.stride) as i64 - self.before as i64;
        let (start, end) = (corner(windows.start), corner(windows.end - 1));
        Span::clipped(start + taps.start as i64, end + taps.end as i64, self.size)
    }

    /// The most windows that hold one cell.
    pub fn depth(self) -> usize {
        self.kernel.div_ceil(self.stride).min(self.pooled)
    }

    /// The windows that lie `back` from the last that starts at or before each of `cells`.
    pub fn windows(self, cells: Span, back: Span) -> Span {
        let latest = |cell: usize| ((cell + self.before) / self.stride).min(self.pooled - 1) as i64;
        let (start, end) = (latest(cells.start) + 1, latest(cells.end - 1) + 1);
        Span::clipped(start - back.end as i64, end - back.start as i64, self.pooled)
    }
}

/// Checked options and the shapes that they apply to.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    batch: usize,
    channels: usize,
    pub sides: [Side; 2],
}

impl Geometry {
    pub fn new(call: Call<'_>, input: &Tensor, options: Pool2d) -> Result<Self> {
        let [batch, channels, height, width] = call.dims("input", input, ["N", "C", "H", "W"])?;
        let Pool2d { kernel: Size2d(kernels), stride: Size2d(strides), padding, .. } = options;
        let side = |axis: usize, size: usize| {
            let (kernel, stride) = (kernels[axis], strides[axis]);
            let (before, after) = (padding.before[axis], padding.after[axis]);
            if kernel == 0 || stride == 0 {
                return Err(call.bad_argument(format!(
                    "kernel {kernels:?} and stride {strides:?} must be at least 1"
                )));
            }
            if before.max(after) >= kernel {
                return Err(call.bad_argument(format!(
                    "padding {padding} must be smaller than kernel {kernels:?}, or a window would \
                     hold nothing else"
                )));
            }
            let padded = size.saturating_add(before).saturating_add(after);
            if padded.max(kernel).max(stride) > MAX_ELEMENTS {
                return Err(call.too_large(format!(
                    "kernel {kernels:?}, stride {strides:?} and the input with padding {padding} \
                     must each be at most {MAX_ELEMENTS} long"
                )));
            }
            let reach = padded + if options.ceil_mode { stride - 1 } else { 0 };
            if size == 0 || reach < kernel {
                return Err(call.bad_shape(format!(
                    "input {:?} with padding {padding} is too small for kernel {kernels:?}",
                    input.shape()
                )));
            }
            let pooled = ((reach - kernel) / stride + 1).min((before + size).div_ceil(stride));
            let counted = match options.count_include_pad {
                true => Span::all(padded),
                false => Span::new(before, before + size),
            };
            Ok(Side { size, pooled, kernel, stride, before, counted })
        };
        Ok(Self { batch, channels, sides: [side(0, height)?, side(1, width)?] })
    }

    /// The input as `[planes, rows, columns]`.
    pub fn input(self) -> [usize; 3] {
        [self.batch * self.channels, self.sides[0].size, self.sides[1].size]
    }

    /// The output as `[planes, rows, columns]`.
    pub fn output(self) -> [usize; 3] {
        [self.batch * self.channels, self.sides[0].pooled, self.sides[1].pooled]
    }

    /// The shape of a tensor of such planes.
    pub fn shape(self, [_, rows, columns]: [usize; 3]) -> [usize; 4] {
        [self.batch, self.channels, rows, columns]
    }

    /// Gives a kernel the parameters that describe the windows.
    pub fn describe<const N: usize>(self, job: Job<'_, N>) -> Job<'_, N> {
        job.param("size", self.sides.map(|side| side.size))
            .param("pooled", self.sides.map(|side| side.pooled))
            .param("kernel", self.sides.map(|side| side.kernel))
            .param("stride", self.sides.map(|side| side.stride))
            .param("before", self.sides.map(|side| side.before))
            .param("counted_start", self.sides.map(|side| side.counted.start))
            .param("counted_end", self.sides.map(|side| side.counted.end))
    }
}

//! A pool's options, and where its windows lie.

use crate::gpu::{Call, Job, Span};
use crate::ops::{Padding, Size2d};
use crate::tensor::MAX_ELEMENTS;
use crate::{Result, Tensor};

/// The options of [`max_pool2d`](super::max_pool2d) and [`avg_pool2d`](super::avg_pool2d).
///
/// The definitions are PyTorch's. A window spans (kernel − 1) × dilation + 1 cells. Along each axis
/// the output has ⌊(size + padding − span) / stride⌋ + 1 cells, where the padding is that of both
/// ends.
///
/// A plane or a window with no cells is an error. A span, a stride and a padded side are each at
/// most 2³¹ − 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Pool2d {
    kernel: Size2d,
    stride: Size2d,
    dilation: Size2d,
    padding: Padding,
    ceil_mode: bool,
    count_include_pad: bool,
}

impl Pool2d {
    /// Windows of this size, side by side, with no padding.
    pub fn new(kernel: impl Into<Size2d>) -> Self {
        let (kernel, dilation, padding) = (kernel.into(), 1.into(), Padding::default());
        Self {
            kernel,
            stride: kernel,
            dilation,
            padding,
            ceil_mode: false,
            count_include_pad: true,
        }
    }

    /// The step between windows. The default is the kernel's size.
    pub fn stride(self, stride: impl Into<Size2d>) -> Self {
        Self { stride: stride.into(), ..self }
    }

    /// The step between the cells of one window. The default is 1.
    pub fn dilation(self, dilation: impl Into<Size2d>) -> Self {
        Self { dilation: dilation.into(), ..self }
    }

    /// Cells around the input, fewer on each side than a window spans. They never win a
    /// maximum, and add zero to an average.
    pub fn padding(self, padding: impl Into<Padding>) -> Self {
        Self { padding: padding.into(), ..self }
    }

    /// Whether the output's size is rounded up, so that a last window may hang over the bottom and
    /// right edges. Off by default.
    ///
    /// A window that would start past the input is left out. What a window covers beyond the
    /// padding never counts in a divisor.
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
    pub dilation: usize,
    before: usize,
    /// The padded coordinates that an average counts.
    counted: Span,
}

impl Side {
    /// The taps of a window at which some window meets the input.
    pub fn taps(self) -> Span {
        let first = self.before.saturating_sub((self.pooled - 1) * self.stride);
        let end = (self.before + self.size).div_ceil(self.dilation);
        Span::new(first.div_ceil(self.dilation), self.kernel.min(end))
    }

    /// The cells that these `taps` of these `windows` read.
    pub fn cells(self, windows: Span, taps: Span) -> Span {
        let cell = |window: usize, tap: usize| {
            (window * self.stride + tap * self.dilation) as i64 - self.before as i64
        };
        let (first, last) = (cell(windows.start, taps.start), cell(windows.end - 1, taps.end - 1));
        Span::clipped(first, last + 1, self.size)
    }

    /// How many windows the backward pass tries for one cell. It counts back from the last that
    /// starts at or before the cell, or with a dilation it tries the cell as each tap.
    pub fn candidates(self) -> usize {
        match self.dilation {
            1 => self.kernel.div_ceil(self.stride).min(self.pooled),
            _ => self.kernel,
        }
    }

    /// The windows that are these `candidates` of these `cells`.
    pub fn windows(self, cells: Span, candidates: Span) -> Span {
        let window = |cell: usize, candidate: usize| match self.dilation {
            1 => {
                ((cell + self.before) / self.stride).min(self.pooled - 1) as i64 - candidate as i64
            }
            _ => ((cell + self.before) as i64 - (candidate * self.dilation) as i64)
                .div_euclid(self.stride as i64),
        };
        let first = window(cells.start, candidates.end - 1);
        Span::clipped(first, window(cells.end - 1, candidates.start) + 1, self.pooled)
    }

    /// A window whose taps step over all of the input.
    fn empty_window(self) -> Option<usize> {
        if self.dilation <= self.size {
            return None;
        }
        // Where the first tap past the padding lies in the input. Within `size + 1` windows, one
        // misses or they start to repeat.
        let cell = |window: usize| {
            (self.dilation - (self.before - window * self.stride) % self.dilation) % self.dilation
        };
        let start_in_padding = self.before.div_ceil(self.stride).min(self.pooled);
        (0..start_in_padding.min(self.size + 1)).find(|&window| cell(window) >= self.size)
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
        let Size2d(dilations) = options.dilation;
        let window = || match dilations {
            [1, 1] => format!("kernel {kernels:?}"),
            _ => format!("kernel {kernels:?} with dilation {dilations:?}"),
        };
        let side = |axis: usize, size: usize| {
            let (kernel, stride, dilation) = (kernels[axis], strides[axis], dilations[axis]);
            let (before, after) = (padding.before[axis], padding.after[axis]);
            if kernel == 0 || stride == 0 || dilation == 0 {
                return Err(call.bad_argument(format!(
                    "{} and stride {strides:?} must be at least 1",
                    window()
                )));
            }
            let extent = (kernel - 1).saturating_mul(dilation).saturating_add(1);
            if before.max(after) >= extent {
                return Err(call.bad_argument(format!(
                    "padding {padding} must be smaller than {}, or a window would hold only padding",
                    window()
                )));
            }
            let padded = size.saturating_add(before).saturating_add(after);
            if padded.max(extent).max(stride).max(dilation) > MAX_ELEMENTS {
                return Err(call.too_large(format!(
                    "{}, stride {strides:?} and the input with padding {padding} must each be at \
                     most {MAX_ELEMENTS} long",
                    window()
                )));
            }
            let reach = padded + if options.ceil_mode { stride - 1 } else { 0 };
            if size == 0 || reach < extent {
                return Err(call.bad_shape(format!(
                    "input {:?} with padding {padding} is too small for {}",
                    input.shape(),
                    window()
                )));
            }
            let pooled = ((reach - extent) / stride + 1).min((before + size).div_ceil(stride));
            let counted = match options.count_include_pad {
                true => Span::all(padded),
                false => Span::new(before, before + size),
            };
            let side = Side { size, pooled, kernel, stride, dilation, before, counted };
            match side.empty_window() {
                Some(index) => Err(call.bad_argument(format!(
                    "window {index} of a side of {size} holds only padding; use less padding than \
                     {padding}, or a smaller dilation than {dilations:?}"
                ))),
                None => Ok(side),
            }
        };
        Ok(Self { batch, channels, sides: [side(0, height)?, side(1, width)?] })
    }

    pub fn is_dilated(self) -> bool {
        self.sides.iter().any(|side| side.dilation > 1)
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
            .param("dilation", self.sides.map(|side| side.dilation))
            .param("before", self.sides.map(|side| side.before))
            .param("counted_start", self.sides.map(|side| side.counted.start))
            .param("counted_end", self.sides.map(|side| side.counted.end))
    }
}

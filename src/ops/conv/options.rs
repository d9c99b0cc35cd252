//! The options of the two convolutions.

use crate::Tensor;
use crate::ops::{Activation, Padding, Size2d};

/// What both convolutions have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub stride: [usize; 2],
    pub padding: Padding,
    pub dilation: [usize; 2],
    pub groups: usize,
    pub activation: Activation,
    pub winograd: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            stride: [1; 2],
            padding: Padding::default(),
            dilation: [1; 2],
            groups: 1,
            activation: Activation::Identity,
            winograd: true,
        }
    }
}

/// Options of [`conv2d`](crate::ops::conv2d). Without a residual, the lifetime can be `'static`.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Conv2d<'a> {
    pub(super) settings: Settings,
    pub(super) residual: Option<&'a Tensor>,
}

/// Options of [`conv_transpose2d`](crate::ops::conv_transpose2d).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ConvTranspose2d {
    pub(super) settings: Settings,
    pub(super) output_padding: [usize; 2],
}

macro_rules! common_builders {
    () => {
        /// Stride, dilation and groups of 1, no padding, and nothing fused.
        pub fn new() -> Self {
            Self::default()
        }

        /// How far the kernel moves from one position to the next.
        pub fn stride(mut self, stride: impl Into<Size2d>) -> Self {
            self.settings.stride = stride.into().0;
            self
        }

        /// The distance between the kernel's taps.
        pub fn dilation(mut self, dilation: impl Into<Size2d>) -> Self {
            self.settings.dilation = dilation.into().0;
            self
        }

        /// Splits the input and the output channels into this many groups that do not mix. With a
        /// group for each input channel, the convolution is depthwise.
        pub fn groups(mut self, groups: usize) -> Self {
            self.settings.groups = groups;
            self
        }

        /// Applies `activation` last, in the same kernel. If the result is tracked, any but ReLU
        /// runs as a pass of its own, which keeps what its gradient needs.
        pub fn activation(mut self, activation: Activation) -> Self {
            self.settings.activation = activation;
            self
        }

        /// Whether a wide 3×3 layer of stride 1 may use Winograd's F(4×4, 3×3), in all three
        /// passes. It is allowed by default, because it is faster.
        ///
        /// It makes each square of 4×4 outputs from the 6×6 inputs under it, and mixes them all. So
        /// its error follows the largest magnitudes in that square, not the terms of each sum. A
        /// value's error is within 2 × 10⁻⁶ × (n + 20) × S:
        ///
        /// | Value | S is the sum of | Over the n |
        /// |---|---|---|
        /// | An output | The largest of its 6×6 inputs × the largest of the 3×3 weights | Input channels |
        /// | An input's gradient | The largest of its 6×6 output gradients × the largest of the 3×3 weights | Output channels |
        /// | A weight's gradient | The largest of a square's 6×6 inputs × the largest of its 4×4 output gradients | Squares of all images |
        ///
        /// - The bound is tested, not proved. Only equal terms, whose errors do not cancel, come
        ///   near it: 300 of them err by 3 × 10⁻⁴ S. Random data errs by less than 4 × 10⁻⁶ S.
        /// - One huge value can corrupt results that it adds nothing to. Take inputs of about 1,
        ///   and one of 10⁵ whose output gradients are all 0. The weight's gradient is then off by
        ///   5 × 10⁻³ of its largest value.
        /// - A NaN or an infinity can turn a whole square, or a whole filter's gradient, to NaN.
        ///
        /// Forbid it for such data. The error then follows each sum's own terms, and a NaN reaches
        /// only its own windows.
        pub fn winograd(mut self, allowed: bool) -> Self {
            self.settings.winograd = allowed;
            self
        }

        pub(crate) fn group_count(&self) -> usize {
            self.settings.groups
        }
    };
}

impl Conv2d<'_> {
    common_builders!();

    /// Zeros around the input.
    pub fn padding(mut self, padding: impl Into<Padding>) -> Self {
        self.settings.padding = padding.into();
        self
    }

    /// Adds `residual`, which has the output's shape, before the activation, in the same kernel.
    pub fn residual(self, residual: &Tensor) -> Conv2d<'_> {
        Conv2d { settings: self.settings, residual: Some(residual) }
    }

    pub(crate) fn fused_activation(&self) -> Activation {
        self.settings.activation
    }
}

impl ConvTranspose2d {
    common_builders!();

    /// Cells cropped from the output's edges.
    pub fn padding(mut self, padding: impl Into<Padding>) -> Self {
        self.settings.padding = padding.into();
        self
    }

    /// Cells added at the bottom and the right of the output, before `padding` is cropped.
    pub fn output_padding(mut self, output_padding: impl Into<Size2d>) -> Self {
        self.output_padding = output_padding.into().0;
        self
    }
}

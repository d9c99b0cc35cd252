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

        /// Splits the input and the output channels into this many groups that do not mix.
        pub fn groups(mut self, groups: usize) -> Self {
            self.settings.groups = groups;
            self
        }

        /// Applies `activation` last, in the same kernel. If the result is tracked, any but ReLU
        /// runs apart, so that its gradient has what it needs.
        pub fn activation(mut self, activation: Activation) -> Self {
            self.settings.activation = activation;
            self
        }

        /// Whether a 3×3 kernel may use Winograd's method, which is allowed by default. It is
        /// faster, but its error follows the largest magnitudes in a tile, not the terms of each sum.
        ///
        /// Outputs are made in squares of 4×4, from 6×6 inputs. A value's error is within
        /// 2 × 10⁻⁶ × (n + 20) × S, a bound that is tested and not proved. For an output, S sums over
        /// the n input channels the largest of those inputs times the largest weight; likewise for
        /// the input's gradient, over the output channels. For a weight's gradient, S sums over the
        /// n squares the largest input times the largest output gradient.
        ///
        /// So one huge input can corrupt values that it adds nothing to, and a NaN or an infinity can
        /// turn a whole square, or a whole filter's gradient, to NaN. Forbid it for such data.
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

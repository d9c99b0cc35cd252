//! The options of the ROI operators.

use crate::ops::{Angles, Size2d};

/// How [`roi_pool`](super::roi_pool) reduces the cells of a bin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PoolMode {
    /// The largest value. A NaN is larger than any number, and of equal values the first in
    /// row-major order gets the gradient.
    #[default]
    Max,
    /// The mean of the cells that lie in the map.
    Average,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Max,
    Average,
    Align,
    Rotated,
}

impl Method {
    /// What the shaders call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Max => "max",
            Self::Average => "average",
            Self::Align => "align",
            Self::Rotated => "rotated",
        }
    }

    /// All but upright align have plain ranges as bins, and share the kernels that need no more.
    pub fn of_bins(self) -> Self {
        if self == Self::Align { self } else { Self::Average }
    }

    /// The words of one `Bin`.
    pub fn bin_words(self) -> usize {
        if self == Self::Align { 8 } else { 2 }
    }
}

/// The options of any operator, not yet checked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Settings {
    pub method: Method,
    pub output_size: [usize; 2],
    pub spatial_scale: f64,
    pub pad_ratio: f64,
    pub sampling_ratio: Option<usize>,
    pub aligned: bool,
    /// Whether each bin has planes of its own in the map.
    pub by_position: bool,
    /// Those of rotated ROIs.
    pub angles: Option<Angles>,
    pub strict: bool,
}

impl Settings {
    fn new(method: Method, Size2d(output_size): Size2d) -> Self {
        Self {
            method,
            output_size,
            spatial_scale: 1.0,
            pad_ratio: 0.0,
            sampling_ratio: None,
            aligned: false,
            by_position: false,
            angles: None,
            strict: false,
        }
    }
}

/// Options for [`roi_pool`](super::roi_pool).
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct RoiPool(pub(super) Settings);

impl RoiPool {
    /// Max pooling into this many bins, down and across: 1 to 65,536 each.
    pub fn new(output_size: impl Into<Size2d>) -> Self {
        Self(Settings::new(Method::Max, output_size.into()))
    }

    /// The positive factor from the boxes' coordinates to the map's, such as `1.0 / 16.0`.
    /// The default is 1.
    ///
    /// An `f32` and an `f64` differ for a value such as 0.1, here and in `pad_ratio`. That matters
    /// when an edge falls on a half.
    pub fn spatial_scale(self, spatial_scale: impl Into<f64>) -> Self {
        Self(Settings { spatial_scale: spatial_scale.into(), ..self.0 })
    }

    /// Grows each box on every side by this fraction of its size, as MS-CNN does for context.
    /// The default is 0.
    pub fn pad_ratio(self, pad_ratio: impl Into<f64>) -> Self {
        Self(Settings { pad_ratio: pad_ratio.into(), ..self.0 })
    }

    /// Whether a bin gives its maximum, which is the default, or its mean.
    pub fn mode(self, mode: PoolMode) -> Self {
        let method = match mode {
            PoolMode::Max => Method::Max,
            PoolMode::Average => Method::Average,
        };
        Self(Settings { method, ..self.0 })
    }

    /// Makes an invalid row an [`Error::InvalidData`](crate::Error::InvalidData), which comes when
    /// the result, or anything computed from it, is read. It names the row. Off by default.
    pub fn strict(self, strict: bool) -> Self {
        Self(Settings { strict, ..self.0 })
    }
}

/// Options for [`roi_align`](super::roi_align).
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct RoiAlign(pub(super) Settings);

impl RoiAlign {
    /// This many bins, down and across: 1 to 65,536 each.
    pub fn new(output_size: impl Into<Size2d>) -> Self {
        Self(Settings::new(Method::Align, output_size.into()))
    }

    /// As [`RoiPool::spatial_scale`].
    pub fn spatial_scale(self, spatial_scale: impl Into<f64>) -> Self {
        Self(Settings { spatial_scale: spatial_scale.into(), ..self.0 })
    }

    /// Takes this many samples along each side of a bin: 1 to 65,536. By default their number
    /// adapts to the box, and is the bin's side in cells, rounded up.
    pub fn sampling_ratio(self, sampling_ratio: usize) -> Self {
        Self(Settings { sampling_ratio: Some(sampling_ratio), ..self.0 })
    }

    /// Shifts the scaled boxes by −0.5, so that cells have their centres at halves, as Detectron2
    /// does. By default there is no shift, and each side of a box is at least one cell.
    pub fn aligned(self, aligned: bool) -> Self {
        Self(Settings { aligned, ..self.0 })
    }

    /// As [`RoiPool::strict`].
    pub fn strict(self, strict: bool) -> Self {
        Self(Settings { strict, ..self.0 })
    }
}

/// Options for [`roi_align_rotated`](super::roi_align_rotated).
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct RoiAlignRotated(pub(super) Settings);

impl RoiAlignRotated {
    /// This many bins, along a box's h and w: 1 to 65,536 each.
    pub fn new(output_size: impl Into<Size2d>, angles: Angles) -> Self {
        Self(Settings {
            angles: Some(angles),
            ..Settings::new(Method::Rotated, output_size.into())
        })
    }

    /// As [`RoiPool::spatial_scale`].
    pub fn spatial_scale(self, spatial_scale: impl Into<f64>) -> Self {
        Self(Settings { spatial_scale: spatial_scale.into(), ..self.0 })
    }

    /// As [`RoiAlign::sampling_ratio`], from 1 to 128.
    pub fn sampling_ratio(self, sampling_ratio: usize) -> Self {
        Self(Settings { sampling_ratio: Some(sampling_ratio), ..self.0 })
    }

    /// As [`RoiPool::strict`].
    pub fn strict(self, strict: bool) -> Self {
        Self(Settings { strict, ..self.0 })
    }
}

/// Options for [`ps_roi_pool`](super::ps_roi_pool).
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct PsRoiPool(pub(super) Settings);

impl PsRoiPool {
    /// This many bins, down and across: 1 to 65,536 each.
    pub fn new(output_size: impl Into<Size2d>) -> Self {
        Self(Settings { by_position: true, ..Settings::new(Method::Average, output_size.into()) })
    }

    /// As [`RoiPool::spatial_scale`].
    pub fn spatial_scale(self, spatial_scale: impl Into<f64>) -> Self {
        Self(Settings { spatial_scale: spatial_scale.into(), ..self.0 })
    }

    /// As [`RoiPool::strict`].
    pub fn strict(self, strict: bool) -> Self {
        Self(Settings { strict, ..self.0 })
    }
}

/// Options for [`ps_roi_align`](super::ps_roi_align).
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct PsRoiAlign(pub(super) Settings);

impl PsRoiAlign {
    /// This many bins, down and across: 1 to 65,536 each.
    pub fn new(output_size: impl Into<Size2d>) -> Self {
        Self(Settings { by_position: true, ..RoiAlign::new(output_size).aligned(true).0 })
    }

    /// As [`RoiPool::spatial_scale`].
    pub fn spatial_scale(self, spatial_scale: impl Into<f64>) -> Self {
        Self(Settings { spatial_scale: spatial_scale.into(), ..self.0 })
    }

    /// As [`RoiAlign::sampling_ratio`].
    pub fn sampling_ratio(self, sampling_ratio: usize) -> Self {
        Self(Settings { sampling_ratio: Some(sampling_ratio), ..self.0 })
    }

    /// As [`RoiPool::strict`].
    pub fn strict(self, strict: bool) -> Self {
        Self(Settings { strict, ..self.0 })
    }
}

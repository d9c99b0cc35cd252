//! The two kinds of box, and how their rows are checked and handed to kernels.

use crate::gpu::{Call, Param, Span, Words};
use crate::ops::{self, Angles};
use crate::{Error, Result, Tensor};

/// An ROI's image is an `f32`, which holds every whole number up to this.
pub(super) const MAX_IMAGES: usize = 1 << 24;

/// What the columns of a box mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BoxFormat {
    /// x1, y1, x2, y2.
    Upright,
    /// cx, cy, w, h, angle.
    Rotated(Angles),
}

impl BoxFormat {
    /// The values in one box: 4 or 5.
    pub const fn columns(self) -> usize {
        match self {
            Self::Upright => 4,
            Self::Rotated(_) => 5,
        }
    }

    pub(super) fn angles(self) -> Option<Angles> {
        match self {
            Self::Upright => None,
            Self::Rotated(angles) => Some(angles),
        }
    }

    pub(super) fn column_names(self) -> &'static str {
        ops::rotated::box_meaning(self.angles())
    }

    /// Checks that the argument `name` is `[N, D]`.
    pub(super) fn boxes<'a>(
        self,
        call: Call<'_>,
        name: &str,
        boxes: &'a Tensor,
    ) -> Result<Rows<'a>> {
        self.rows(call, name, boxes, false)
    }

    /// Checks that the argument `name` is `[K, 1 + D]`.
    pub(super) fn rois<'a>(self, call: Call<'_>, name: &str, rois: &'a Tensor) -> Result<Rows<'a>> {
        self.rows(call, name, rois, true)
    }

    fn rows<'a>(
        self,
        call: Call<'_>,
        name: &str,
        tensor: &'a Tensor,
        are_rois: bool,
    ) -> Result<Rows<'a>> {
        call.expect(name, tensor, crate::DType::F32)?;
        let columns = self.columns() + usize::from(are_rois);
        match *tensor.shape() {
            [len, found] if found == columns => Ok(Rows { tensor, len, columns, are_rois }),
            ref shape => Err(call.bad_shape(format!(
                "{name} has shape {shape:?}, but must be [N, {columns}], as {}{}",
                if are_rois { "image, " } else { "" },
                self.column_names()
            ))),
        }
    }
}

/// The `Format` of `shaders/detection/boxes.wgsl`.
impl Param for BoxFormat {
    fn append_to(self, words: &mut Words) {
        words.extend([self.columns() as u32, self.angles().map_or(0, Angles::code)]);
    }
}

/// A tensor of boxes whose shape has been checked.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub tensor: &'a Tensor,
    pub len: usize,
    pub columns: usize,
    /// Whether each row starts with its image.
    pub are_rois: bool,
}

impl Rows<'_> {
    pub fn dims(self) -> [usize; 2] {
        [self.len, self.columns]
    }

    /// The box that holds these `rows`.
    pub fn whole(self, rows: Span) -> [Span; 2] {
        [rows, Span::all(self.columns)]
    }
}

/// Uploads indices or labels, as `i32` `[len]`.
pub(super) fn integers(call: Call<'_>, values: impl IntoIterator<Item = usize>) -> Result<Tensor> {
    let values: Vec<_> = values.into_iter().map(|value| value as i32).collect();
    Tensor::from_slice(call.gpu, [values.len()], &values)
}

/// ROIs from `boxes`, of which each image in turn has as many as `counts` says.
pub(super) fn rois_of(call: Call<'_>, boxes: &Tensor, counts: &[usize]) -> Result<Tensor> {
    let runs = counts.iter().enumerate();
    let images: Vec<_> = runs.flat_map(|(image, &count)| vec![image as f32; count]).collect();
    ops::concat([&Tensor::from_slice(call.gpu, [images.len(), 1], &images)?, boxes], 1)
}

/// Reads the report of `names_an_image` in `shaders/detection/boxes.wgsl`.
pub(super) fn stray_image(op: &'static str, images: usize) -> impl Fn(&[u32]) -> Result<()> {
    move |status| {
        let (row, index) = (status[1], f32::from_bits(status[2]));
        let message = format!(
            "row {row} of rois has the image index {index}, but that must be a whole number below \
             {images}, the number of images"
        );
        Err(Error::InvalidData { op, message })
    }
}

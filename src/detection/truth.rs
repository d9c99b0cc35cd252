//! The labelled objects of a batch.

use super::BoxFormat;
use super::format::MAX_IMAGES;
use crate::gpu::Call;
use crate::{Gpu, Result, Tensor};

/// The true boxes of a batch of images and their classes, on a device.
#[derive(Clone, Debug)]
pub struct Truth {
    pub(super) format: BoxFormat,
    pub(super) classes: usize,
    pub(super) images: usize,
    /// `[M, 1 + D]`.
    pub(super) rois: Tensor,
    /// `[1 + M, D]` and `[1 + M]`. The first row is the background: class 0, with no area.
    pub(super) boxes: Tensor,
    pub(super) labels: Tensor,
}

impl Truth {
    /// Uploads each image's boxes, as `D` values for each, and their labels.
    ///
    /// `classes` counts the background, which is class 0, so labels run from 1 to `classes - 1`.
    /// An image may have no objects. A box with no area matches nothing.
    pub fn new(
        gpu: &Gpu,
        format: BoxFormat,
        classes: usize,
        images: impl IntoIterator<Item = (impl AsRef<[f32]>, impl AsRef<[i32]>)>,
    ) -> Result<Self> {
        let (call, columns) = (Call::new("Truth::new", gpu), format.columns());
        let (mut rois, mut all_boxes, mut all_labels) = (Vec::new(), vec![0.0; columns], vec![0]);
        let mut image = 0;
        for (boxes, labels) in images {
            let (boxes, labels) = (boxes.as_ref(), labels.as_ref());
            check(call, format, classes, image, boxes, labels)?;
            rois.extend(boxes.chunks(columns).flat_map(|row| [&[image as f32], row].concat()));
            all_boxes.extend(boxes);
            all_labels.extend(labels);
            image += 1;
        }
        let rows = all_labels.len();
        Ok(Self {
            format,
            classes,
            images: image,
            rois: Tensor::from_slice(gpu, [rows - 1, 1 + columns], &rois)?,
            boxes: Tensor::from_slice(gpu, [rows, columns], &all_boxes)?,
            labels: Tensor::from_slice(gpu, [rows], &all_labels)?,
        })
    }
}

fn check(
    call: Call<'_>,
    format: BoxFormat,
    classes: usize,
    image: usize,
    boxes: &[f32],
    labels: &[i32],
) -> Result<()> {
    if image == MAX_IMAGES {
        return Err(call.too_large(format!("a batch may hold at most {MAX_IMAGES} images")));
    }
    if boxes.len() != labels.len() * format.columns() {
        return Err(call.bad_shape(format!(
            "image {image} has {} labels and {} values for its boxes, but each label needs {}: {}",
            labels.len(),
            boxes.len(),
            format.columns(),
            format.column_names()
        )));
    }
    match labels.iter().position(|&label| label < 1 || label as usize >= classes) {
        None => Ok(()),
        Some(object) => Err(call.bad_argument(format!(
            "object {object} of image {image} has the label {}, but a label must be at least 1 and \
             below {classes}, the number of classes; class 0 is the background",
            labels[object]
        ))),
    }
}

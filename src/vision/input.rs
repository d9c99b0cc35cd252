//! How a model takes a picture.

use crate::onnx::{Dim, ElementType, Model, Port, Value};
use crate::{DType, Error, Result, Tensor, ops};

/// The second inputs that detectors have, which follow from the picture's size.
const PIXEL_MASK: &str = "pixel_mask";
const TARGET_SIZES: &str = "orig_target_sizes";

/// The sizes of a picture of rank 3 or 4, where they are fixed.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub has_batch_axis: bool,
    pub batch: Option<usize>,
    pub channels: usize,
    pub channels_last: bool,
    /// The height and the width.
    pub sides: [Option<usize>; 2],
}

/// The input that takes the picture.
pub(super) struct Input {
    pub port: Port,
    pub layout: Layout,
}

impl Layout {
    /// Unless `channels_last`, the channels come first where the shape allows it.
    pub fn of_sizes(sizes: &[Option<usize>], channels_last: bool) -> Option<Self> {
        let (batch, [first, middle, last]) = match *sizes {
            [a, b, c] => (Some(1), [a, b, c]),
            [batch, a, b, c] => (batch, [a, b, c]),
            _ => return None,
        };
        // Three is surer than one, which is surer than a free size.
        let likelihood = |size| [None, Some(1), Some(3)].iter().position(|&known| known == size);
        let channels_last = channels_last || likelihood(last) > likelihood(first);
        let (channels, sides) =
            if channels_last { (last, [first, middle]) } else { (first, [middle, last]) };
        likelihood(channels).filter(|_| !sizes.contains(&Some(0)))?;
        let (has_batch_axis, channels) = (sizes.len() == 4, channels.unwrap_or(3));
        Some(Self { has_batch_axis, batch, channels, channels_last, sides })
    }
}

impl Input {
    pub fn of(model: &Model, channels_last: bool) -> Result<Self> {
        let is_picture = |port: &&Port| ![PIXEL_MASK, TARGET_SIZES].contains(&port.name());
        let [port] = Vec::from_iter(model.inputs().iter().filter(is_picture))[..] else {
            let ports = Vec::from_iter(model.inputs().iter().map(Port::to_string)).join(", ");
            return Err(unsupported(format!("a photo is one input, but this has ({ports})")));
        };
        use ElementType::{F16, F32, F64, U8};
        if !matches!(port.element_type(), F16 | F32 | F64 | U8) {
            return Err(unsupported(format!("a photo is floats or u8, but the input is {port}")));
        }
        let sizes = sizes_of(port).unwrap_or(vec![None; 4]);
        let layout = Layout::of_sizes(&sizes, channels_last).ok_or_else(|| {
            unsupported(format!(
                "the input {port} cannot hold a photo, which has 1 or 3 channels {} its height \
                 and width",
                if channels_last { "after" } else { "before or after" }
            ))
        })?;
        Ok(Self { port: port.clone(), layout })
    }

    pub fn takes_bytes(&self) -> bool {
        self.port.element_type() == ElementType::U8
    }

    /// All of the model's inputs, for `pictures` of one shape `[1, 3, H, W]`. A fixed batch is
    /// filled with copies of the last.
    pub fn arguments(&self, model: &Model, pictures: &[Tensor]) -> Result<Vec<(String, Value)>> {
        let Layout { has_batch_axis, batch, channels, channels_last, .. } = self.layout;
        let (last, count) = (&pictures[pictures.len() - 1], batch.unwrap_or(pictures.len()));
        let (height, width) = (last.shape()[2], last.shape()[3]);
        let mut all = pictures.to_vec();
        if count > all.len() {
            all.push(ops::broadcast_to(last, [count - all.len(), 3, height, width])?);
        }
        let mut all = if count == 1 { last.clone() } else { ops::concat(&all, 0)? };
        if channels == 1 {
            all = ops::slice(&all, 1, 0..1)?;
        }
        if channels_last {
            all = ops::permute(&all, [0, 2, 3, 1])?;
        }
        if self.takes_bytes() {
            all = ops::cast(&all, DType::I32)?;
        }
        let all = all.reshape(&all.shape()[usize::from(!has_batch_axis)..])?;

        let value = |port: &Port| -> Result<Tensor> {
            let numbers = match (port.name(), sizes_of(port).as_deref()) {
                (PIXEL_MASK, Some(&[_, Some(rows), Some(columns)])) => {
                    Tensor::full(model.gpu(), [count, rows, columns], 1)?
                }
                (PIXEL_MASK, _) => Tensor::full(model.gpu(), [count, height, width], 1)?,
                // So that its boxes come in the input's pixels, as any list's do.
                (TARGET_SIZES, _) => {
                    let sizes = [width as i32, height as i32].repeat(count);
                    Tensor::from_slice(model.gpu(), [count, 2], &sizes)?
                }
                _ => return Ok(all.clone()),
            };
            ops::cast(
                &numbers,
                if port.element_type().is_float() { DType::F32 } else { DType::I32 },
            )
        };
        model.inputs().iter().map(|port| Ok((port.name().into(), value(port)?.into()))).collect()
    }
}

/// Those that are fixed, if the rank is known.
pub(super) fn sizes_of(port: &Port) -> Option<Vec<Option<usize>>> {
    let fixed = |dim: &Dim| if let Dim::Fixed(size) = *dim { Some(size) } else { None };
    port.shape().map(|dims| dims.iter().map(fixed).collect())
}

pub(super) fn unsupported(message: String) -> Error {
    Error::Unsupported { operators: Vec::new(), message }
}

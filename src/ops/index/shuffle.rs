//! Trading channels for pixels.

use super::layout::transpose;
use crate::gpu::Call;
use crate::{Result, Tensor};

/// How the channels are ordered that hold the cells of blocks.
#[derive(Clone, Copy)]
pub(crate) struct ChannelOrder {
    /// Whether the cells of one channel's block are neighbours. If not, a cell's channels are.
    pub is_channel_major: bool,
}

/// `[.., C, H, W]`, split into the leading axes and the last three.
fn images<'a>(
    call: Call<'_>,
    input: &'a Tensor,
    factor: usize,
) -> Result<(&'a [usize], [usize; 3])> {
    let shape = input.shape();
    if factor == 0 {
        return Err(call.bad_argument("factor is 0, but must be at least 1"));
    }
    match shape.split_last_chunk() {
        Some((batch, &image)) => Ok((batch, image)),
        None => {
            Err(call.bad_shape(format!("input has shape {shape:?}, but must be [.., C, H, W]")))
        }
    }
}

pub(crate) fn depth_to_space(
    call: Call<'_>,
    input: &Tensor,
    factor: usize,
    order: ChannelOrder,
) -> Result<Tensor> {
    let (batch, [depth, h, w]) = images(call, input, factor)?;
    let (n, cells) = (batch.iter().product(), factor.saturating_mul(factor));
    if depth % cells != 0 {
        return Err(call.bad_shape(format!(
            "the channels of {:?} do not fill blocks of {factor}×{factor}",
            input.shape()
        )));
    }
    let c = depth / cells;
    let (split, axes) = match order.is_channel_major {
        true => ([n, c, factor, factor, h, w], [0, 1, 4, 2, 5, 3]),
        false => ([n, factor, factor, c, h, w], [0, 3, 4, 1, 5, 2]),
    };
    call.element_count(&split)?;
    transpose(call, &input.reshape(split)?, &axes)?
        .reshape([batch, &[c, h * factor, w * factor]].concat())
}

pub(crate) fn space_to_depth(
    call: Call<'_>,
    input: &Tensor,
    factor: usize,
    order: ChannelOrder,
) -> Result<Tensor> {
    let (batch, [c, height, width]) = images(call, input, factor)?;
    if height % factor != 0 || width % factor != 0 {
        return Err(call.bad_shape(format!(
            "the planes of {:?} are not whole blocks of {factor}×{factor}",
            input.shape()
        )));
    }
    let (h, w) = (height / factor, width / factor);
    let split = [batch.iter().product(), c, h, factor, w, factor];
    call.element_count(&split)?;
    let axes = if order.is_channel_major { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    transpose(call, &input.reshape(split)?, &axes)?
        .reshape([batch, &[c * factor * factor, h, w]].concat())
}

const CHANNEL_MAJOR: ChannelOrder = ChannelOrder { is_channel_major: true };

/// `input` `[.., C * factor², H, W]` as `[.., C, H * factor, W * factor]`. Each `factor²`
/// neighbouring channels of a pixel become one block of pixels, row by row.
///
#[doc = example!(
    "let x = Tensor::from_slice(&gpu, [4, 1, 2], &[1, 5, 2, 6, 3, 7, 4, 8])?;",
    "assert_eq!(ops::pixel_shuffle(&x, 2)?.to_vec::<i32>()?, [1, 2, 5, 6, 3, 4, 7, 8]);",
)]
pub fn pixel_shuffle(input: &Tensor, factor: usize) -> Result<Tensor> {
    depth_to_space(Call::new("pixel_shuffle", input.gpu()), input, factor, CHANNEL_MAJOR)
}

/// The inverse of [`pixel_shuffle`]. The height and the width must be multiples of `factor`.
///
#[doc = example!(
    "let image = Tensor::zeros(&gpu, [1, 3, 8, 6])?;",
    "assert_eq!(ops::pixel_unshuffle(&image, 2)?.shape(), [1, 12, 4, 3]);",
)]
pub fn pixel_unshuffle(input: &Tensor, factor: usize) -> Result<Tensor> {
    space_to_depth(Call::new("pixel_unshuffle", input.gpu()), input, factor, CHANNEL_MAJOR)
}

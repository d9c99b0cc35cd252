//! How a model's input holds a picture.

use anyhow::{Result, bail};
use image::{Rgb, RgbImage};
use inbounds::onnx::{Dim, Port, Value};

/// The sizes of an input of rank 3 or 4, where they are fixed.
#[derive(Clone, Copy)]
pub struct Layout {
    /// `None` for rank 3.
    pub batch: Option<usize>,
    pub channels: usize,
    pub channels_last: bool,
    /// The width and the height.
    pub sides: [Option<u32>; 2],
}

impl Layout {
    /// Unless `channels_last`, the channels come first where the shape allows it.
    pub fn of_port(port: &Port, channels_last: bool) -> Result<Self> {
        let fixed = |dim: &Dim| if let Dim::Fixed(size) = *dim { Some(size) } else { None };
        let sizes = port.shape().map_or(vec![None; 4], |dims| dims.iter().map(fixed).collect());
        match Self::of_sizes(&sizes, channels_last) {
            Some(layout) => Ok(layout),
            None => bail!(
                "the input {port} cannot hold a photo, which has 1 or 3 channels {} its height \
                 and width; use --inputs",
                if channels_last { "after" } else { "before or after" }
            ),
        }
    }

    fn of_sizes(sizes: &[Option<usize>], channels_last: bool) -> Option<Self> {
        let (batch, [first, middle, last]) = match *sizes {
            [a, b, c] => (None, [a, b, c]),
            [batch, a, b, c] => (Some(batch.unwrap_or(1)), [a, b, c]),
            _ => return None,
        };
        // Three is surer than one, which is surer than a free size.
        let likelihood = |size| [None, Some(1), Some(3)].iter().position(|&known| known == size);
        let channels_last = channels_last || likelihood(last) > likelihood(first);
        let (channels, sides) =
            if channels_last { (last, [middle, first]) } else { (first, [last, middle]) };
        let sides = sides.map(|side| side.map(|side| side.try_into().unwrap_or(u32::MAX)));
        likelihood(channels)?;
        Some(Self { batch, channels: channels.unwrap_or(3), channels_last, sides })
    }

    pub fn shape(&self, [width, height]: [u32; 2]) -> Vec<usize> {
        let mut shape = [self.channels, height as usize, width as usize];
        shape.rotate_left(self.channels_last.into());
        self.batch.into_iter().chain(shape).collect()
    }

    /// The pixel and the channel of each element of one picture, in order.
    pub fn places(&self, pixels: usize) -> impl Iterator<Item = (usize, usize)> {
        let Self { channels, channels_last, .. } = *self;
        (0..pixels * channels).map(move |index| match channels_last {
            true => (index / channels, index % channels),
            false => (index % pixels, index / pixels),
        })
    }
}

/// The first picture in `value`, if it has the shape of one. How it was normalised is not known,
/// so values outside 0 to 1 are spread from black to white.
pub fn picture_in(value: &Value) -> Result<Option<RgbImage>> {
    let sizes: Vec<_> = value.shape().iter().copied().map(Some).collect();
    let layout = Layout::of_sizes(&sizes, false).filter(|_| !value.is_empty());
    let Some(layout @ Layout { sides: [Some(width), Some(height)], .. }) = layout else {
        return Ok(None);
    };
    let values = super::reals(value)?;
    let finite = values.iter().filter(|value| value.is_finite());
    let (low, high) = finite.fold((0f32, 1f32), |(low, high), &x| (low.min(x), high.max(x)));
    let mut pixels = vec![[0; 3]; width as usize * height as usize];
    for ((pixel, channel), value) in layout.places(pixels.len()).zip(values) {
        // A single channel is grey.
        let shown = if layout.channels == 1 { 0..3 } else { channel..channel + 1 };
        pixels[pixel][shown].fill(((value - low) / (high - low) * 255.0).round() as u8);
    }
    let pixel = |x, y| Rgb(pixels[y as usize * width as usize + x as usize]);
    Ok(Some(RgbImage::from_fn(width, height, pixel)))
}

//! From samples of any depth, grey or with alpha, to opaque 8-bit RGB.

use super::{Fault, Range};
use crate::error::zeroed;

/// A deep image that spans less of its type's range looks black: it has 14 bits or fewer in 16.
const DARK: f64 = 0.25;

pub struct Levels<'a> {
    pub range: Range,
    pub warn: &'a dyn Fn(&str),
}

impl Levels<'_> {
    /// `whole` is the range of the samples' type.
    pub fn of_deep<T: Copy>(
        &self,
        samples: &[T],
        channels: usize,
        value: impl Fn(T) -> f64,
        whole: [f64; 2],
    ) -> Result<Vec<u8>, Fault> {
        let colours = samples.chunks_exact(channels).flat_map(|pixel| &pixel[..colours(channels)]);
        let values = colours.map(|&sample| value(sample)).filter(|value| value.is_finite());
        let [least, most] = values
            .fold([f64::INFINITY, f64::NEG_INFINITY], |[least, most], value| {
                [least.min(value), most.max(value)]
            });
        let range = match self.range {
            Range::Given(range) => range,
            Range::OfValues if least < most => [least, most],
            _ => whole,
        };
        let is_clipped = least < whole[0] - 0.01 || most > whole[1] + 0.01;
        let is_dark = whole[1] > 1.0 && most > 0.0 && most < DARK * whole[1];
        if self.range == Range::OfType && (is_clipped || is_dark) {
            let bits = (most + 1.0).log2().ceil();
            let [low, high] = if is_clipped { [least, most] } else { [0.0, bits.exp2() - 1.0] };
            (self.warn)(&format!(
                "its values run from {least} to {most}, but {} to {} is taken for black to white; \
                 to scale it, set its range with `--range {low},{high}` or `PhotoOptions::range`",
                whole[0], whole[1]
            ));
        }
        opaque(samples, channels, |sample, is_alpha| {
            let [black, white] = if is_alpha { whole } else { range };
            ((value(sample) - black) / (white - black) * 255.0 + 0.5) as u8
        })
    }
}

/// The channels before any alpha.
fn colours(channels: usize) -> usize {
    if channels < 3 { 1 } else { 3 }
}

/// Lays the pixels over white, since the colour stored under a transparent one is arbitrary.
/// `level` is told whether its sample is alpha.
pub fn opaque<T: Copy>(
    samples: &[T],
    channels: usize,
    level: impl Fn(T, bool) -> u8,
) -> Result<Vec<u8>, Fault> {
    let mut pixels = zeroed::<u8>("decoding", samples.len() / channels * 3)?;
    for (to, from) in pixels.chunks_exact_mut(3).zip(samples.chunks_exact(channels)) {
        let (colour, alpha) = from.split_at(colours(channels));
        let alpha = alpha.first().map_or(255, |&alpha| u32::from(level(alpha, true)));
        for (to, &from) in to.iter_mut().zip(colour.iter().cycle()) {
            *to = (255 - ((255 - u32::from(level(from, false))) * alpha + 127) / 255) as u8;
        }
    }
    Ok(pixels)
}

//! From samples of any depth, grey or with alpha, to opaque 8-bit RGB.

use super::{Fault, Range};
use crate::error::zeroed;

/// A deep image looks black if it stays under this share of white. For integers, that is 14 bits
/// or fewer in 16.
const DARK_INTEGERS: f64 = 0.25;
const DARK_FLOATS: f64 = 0.02;
/// A sensor's hot pixels are fewer than one in this many.
const HOT_PIXELS: usize = 1000;

#[derive(Clone, Copy)]
pub struct Levels<'a> {
    pub range: Range,
    pub warn: &'a dyn Fn(&str),
    pub is_premultiplied: bool,
}

impl Levels<'_> {
    pub fn of_bytes(&self, samples: Vec<u8>, channels: usize) -> Result<Vec<u8>, Fault> {
        if channels == 3 {
            Ok(samples)
        } else {
            self.opaque(&samples, channels, |sample, _| sample)
        }
    }

    /// `full` is white in the samples' type.
    pub fn of_deep<T: Copy>(
        &self,
        samples: &[T],
        channels: usize,
        value: impl Fn(T) -> f64,
        full: f64,
    ) -> Result<Vec<u8>, Fault> {
        let values = |part: std::ops::Range<usize>| {
            let all = samples.chunks_exact(channels).flat_map(move |pixel| &pixel[part.clone()]);
            all.map(|&sample| value(sample)).filter(|value| value.is_finite())
        };
        let colours = || values(0..colours(channels));
        let widen = |[least, most]: [f64; 2], value: f64| [least.min(value), most.max(value)];
        let [least, most] = colours().fold([f64::INFINITY, f64::NEG_INFINITY], widen);
        let range = match self.range {
            Range::Given(range) => range,
            Range::OfValues if least < most => [least, most],
            Range::OfValues => [0.0, full],
            Range::OfType => {
                self.check(colours(), [least, most], full);
                [0.0, full]
            }
        };
        // Where the colours have fewer bits than their type, alpha may have too.
        let densest = filled(values(self::colours(channels)..channels).fold(0.0, f64::max));
        let opaque = if self.range != Range::OfType && full > 1.0 && most <= densest {
            densest
        } else {
            full
        };
        self.opaque(samples, channels, |sample, is_alpha| {
            let [black, white] = if is_alpha { [0.0, opaque] } else { range };
            ((value(sample) - black) / (white - black) * 255.0 + 0.5) as u8
        })
    }

    /// Warns if the range of their type does not suit these `values`.
    fn check(&self, values: impl Iterator<Item = f64>, [least, most]: [f64; 2], full: f64) {
        let limit = full * if full > 1.0 { DARK_INTEGERS } else { DARK_FLOATS };
        let (mut dark, mut bright, mut brightest_dark) = (0, 0, 0f64);
        for value in values {
            match value < limit {
                true => (dark, brightest_dark) = (dark + 1, brightest_dark.max(value)),
                false => bright += 1,
            }
        }
        let advice = match () {
            _ if least > most => return (self.warn)("none of its values is a finite number"),
            _ if least < -0.01 || most > full + 0.01 => "LOW,HIGH` or `--range auto".into(),
            _ if bright * HOT_PIXELS > dark || brightest_dark == 0.0 => return,
            _ if full > 1.0 => format!("0,{}", filled(brightest_dark)),
            _ => "auto".into(),
        };
        (self.warn)(&format!(
            "its values run from {:?} to {:?}, but 0 to {full} is taken for black to white; to scale \
             it, set its range with `--range {advice}`, or in `PhotoOptions`",
            least as f32, most as f32
        ));
    }

    /// Lays the pixels over white, since the colour stored under a transparent one is arbitrary.
    /// `level` is told whether its sample is alpha.
    fn opaque<T: Copy>(
        &self,
        samples: &[T],
        channels: usize,
        level: impl Fn(T, bool) -> u8,
    ) -> Result<Vec<u8>, Fault> {
        let mut pixels = zeroed::<u8>("decoding", samples.len() / channels * 3)?;
        for (to, from) in pixels.chunks_exact_mut(3).zip(samples.chunks_exact(channels)) {
            let (colour, alpha) = from.split_at(colours(channels));
            let alpha = alpha.first().map_or(255, |&alpha| level(alpha, true));
            for (to, &from) in to.iter_mut().zip(colour.iter().cycle()) {
                *to = match level(from, false) {
                    own if self.is_premultiplied => own.saturating_add(255 - alpha),
                    own => 255 - ((u32::from(255 - own) * u32::from(alpha) + 127) / 255) as u8,
                };
            }
        }
        Ok(pixels)
    }
}

/// The channels before any alpha.
fn colours(channels: usize) -> usize {
    if channels < 3 { 1 } else { 3 }
}

/// The largest number of as many bits as this one, and of at least 8.
fn filled(value: f64) -> f64 {
    (value + 1.0).log2().ceil().max(8.0).exp2() - 1.0
}

//! Which label a stored value stands for.

use anyhow::{Result, bail};
use png::{BitDepth, ColorType};

use super::stored::{Stored, Value};
use super::{IGNORED, voc_colour};

/// Greys below this are too dark to have been chosen for their looks.
const DARK: u8 = 64;

impl Stored {
    /// The label of each of the values.
    pub fn labels(&self) -> Result<Vec<u8>> {
        if self.format.kind == ColorType::Indexed {
            return Ok(self.labels_of_indices());
        }
        let colours: Vec<_> =
            self.colours().into_iter().map(|colour| colour.unwrap_or([0; 3])).collect();
        let bytes = |colour: [u16; 3]| {
            let [red, green, blue] = colour.map(|sample| u8::try_from(sample).ok());
            Some([red?, green?, blue?])
        };
        // Three greys are also colours of VOC's, which they are unless other greys are beside them.
        let is_plain_grey = |colour| grey(colour).is_some_and(|grey| grey != IGNORED);
        let is_grey = self.format.kind.samples() < 3
            || (colours.iter().filter_map(|&colour| bytes(colour)))
                .any(|colour| is_plain_grey(colour) && voc_label(colour).is_none());
        let label = |(index, &colour): (usize, &[u16; 3])| {
            let label = bytes(colour).and_then(|colour| match is_grey {
                true => grey(colour),
                false => voc_label(colour).or(grey(colour)),
            });
            match (label, colour) {
                (Some(label), _) => Ok(label),
                (None, [a, b, c]) if a == b && b == c => {
                    bail!("{} has the label {a}, but labels go up to 255", self.first_with(index))
                }
                (None, _) => bail!(
                    "{} has the colour {colour:?}. Use only greys or only Pascal VOC's colours, \
                     with no smoothing, or save a palette PNG whose indices are the labels",
                    self.first_with(index)
                ),
            }
        };
        colours.iter().enumerate().map(label).collect()
    }

    /// The red, green and blue of each of the values, or `None` where it is wholly transparent.
    /// Only a file of 16 bits that does not merely stretch 8 has any above 255.
    pub fn colours(&self) -> Vec<Option<[u16; 3]>> {
        let split = |&[a, b, c, d]: &Value| match self.format.kind {
            ColorType::Indexed => (self.entry(a).map(u16::from), 1),
            ColorType::Grayscale if self.format.depth == BitDepth::One => ([255 * a; 3], 1),
            ColorType::Grayscale => ([a; 3], 1),
            ColorType::GrayscaleAlpha => ([a; 3], b),
            ColorType::Rgb => ([a, b, c], 1),
            ColorType::Rgba => ([a, b, c], d),
        };
        let (colours, alphas): (Vec<_>, Vec<_>) = self.values.iter().map(split).unzip();
        let is_stretched = colours.iter().flatten().all(|sample| sample % 257 == 0);
        // An alpha of 0 throughout was never filled in.
        let has_alpha = alphas.iter().any(|&alpha| alpha > 0);
        let narrow = |sample: u16| match is_stretched || sample == u16::MAX {
            true => sample / 257,
            false => sample,
        };
        let visible = |(colour, alpha): ([u16; 3], u16)| {
            (alpha > 0 || !has_alpha).then(|| colour.map(narrow))
        };
        colours.into_iter().zip(alphas).map(visible).collect()
    }

    /// As [`colours`](Self::colours) in 8 bits, and black where it is transparent.
    pub fn bytes(&self) -> Vec<[u8; 3]> {
        let narrow = |sample: u16| u8::try_from(sample).unwrap_or((sample >> 8) as u8);
        self.colours().into_iter().map(|colour| colour.unwrap_or_default().map(narrow)).collect()
    }

    /// An index is its own label. But an optimiser renumbers a palette, and makes one for a grey
    /// or RGB file, so the colours count where they are all VOC's or all greys that are labels.
    fn labels_of_indices(&self) -> Vec<u8> {
        let indices = || self.values.iter().map(|value| value[0] as u8);
        let used = usize::from(indices().max().unwrap_or(0)) + 1;
        let by_colour = |label: fn([u8; 3]) -> Option<u8>| {
            let entries = self.format.palette.as_chunks().0.iter();
            let labels: Vec<_> = entries.map(|&colour| label(colour)).collect::<Option<_>>()?;
            let labels = labels.get(..used)?;
            let is_distinct = (0..used).all(|index| !labels[..index].contains(&labels[index]));
            is_distinct.then(|| indices().map(|index| labels[usize::from(index)]).collect())
        };
        let is_dark =
            |&colour: &[u8; 3]| grey(colour).is_some_and(|grey| (1..DARK).contains(&grey));
        // Black and white alone were chosen for their looks, too.
        let has_dark = self.format.palette.as_chunks().0.iter().any(is_dark);
        let by_grey = || by_colour(|colour| grey(colour).filter(|&g| g < DARK || g == IGNORED));
        by_colour(voc_label)
            .or_else(|| by_grey().filter(|_| has_dark))
            .unwrap_or_else(|| indices().collect())
    }

    /// Viewers show an index past the palette's end as black.
    fn entry(&self, index: u16) -> [u8; 3] {
        self.format.palette.as_chunks().0.get(usize::from(index)).copied().unwrap_or_default()
    }

    pub fn first_with(&self, value: usize) -> String {
        let place = self.pixels.iter().position(|&pixel| usize::from(pixel) == value).unwrap_or(0);
        let width = self.size[0] as usize;
        format!("the pixel at x {}, y {}", place % width, place / width)
    }
}

fn grey([red, green, blue]: [u8; 3]) -> Option<u8> {
    (red == green && green == blue).then_some(red)
}

fn voc_label(colour: [u8; 3]) -> Option<u8> {
    let bit = |place: usize| (colour[place % 3] >> (7 - place / 3) & 1) << place;
    let label = (0..8).map(bit).sum();
    (voc_colour(label) == colour).then_some(label)
}

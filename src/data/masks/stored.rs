//! A PNG's samples as they are stored, with nothing converted. A photo's decoder would lose the
//! indices of a palette.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use png::{BitDepth, ColorType};

use crate::files::write_whole;

const MAX_PIXELS: u64 = crate::vision::Photo::MAX_PIXELS as u64;

/// A pixel's one to four samples, and then zeros.
pub type Value = [u16; 4];

#[derive(Clone, Debug, PartialEq)]
pub struct Format {
    pub kind: ColorType,
    pub depth: BitDepth,
    /// Red, green and blue of each index.
    pub palette: Vec<u8>,
    /// The palette's alphas.
    pub transparency: Vec<u8>,
}

impl Format {
    pub const GREY: Self = Self {
        kind: ColorType::Grayscale,
        depth: BitDepth::Eight,
        palette: Vec::new(),
        transparency: Vec::new(),
    };

    fn read(&self, row: &[u8], column: usize) -> Value {
        let (bits, samples, mut value) = (self.depth as usize, self.kind.samples(), [0; 4]);
        for (channel, sample) in value[..samples].iter_mut().enumerate() {
            let start = (column * samples + channel) * bits;
            *sample = match bits {
                16 => u16::from_be_bytes([row[start / 8], row[start / 8 + 1]]),
                _ => (row[start / 8] << (start % 8) >> (8 - bits)).into(),
            };
        }
        value
    }

    /// `row` starts as zeros.
    fn write(&self, row: &mut [u8], column: usize, value: Value) {
        let (bits, samples) = (self.depth as usize, self.kind.samples());
        for (channel, &sample) in value[..samples].iter().enumerate() {
            let start = (column * samples + channel) * bits;
            match bits {
                16 => row[start / 8..][..2].copy_from_slice(&sample.to_be_bytes()),
                _ => row[start / 8] |= (sample as u8) << (8 - bits) >> (start % 8),
            }
        }
    }
}

pub struct Stored {
    pub format: Format,
    /// Width and height.
    pub size: [u32; 2],
    /// Those of a file that was read are distinct, and each is some pixel's.
    pub values: Vec<Value>,
    /// Indices into `values`, row by row.
    pub pixels: Vec<u16>,
}

impl Stored {
    pub fn open(path: &Path) -> Result<Self> {
        ensure!(!path.is_dir(), "it is a directory");
        let mut file = BufReader::new(File::open(path)?);
        let start = file.fill_buf()?;
        ensure!(!start.is_empty(), "it is empty");
        ensure!(start.starts_with(b"\x89PNG"), "it is not a PNG, and labels must be saved as one");
        let mut reader = png::Decoder::new(file).read_info().context("it is damaged")?;
        let info = reader.info();
        let (width, height) = info.size();
        ensure!(
            u64::from(width) * u64::from(height) <= MAX_PIXELS,
            "it has {width}x{height} pixels, but may have at most {MAX_PIXELS}"
        );
        let mut format = Format { kind: info.color_type, depth: info.bit_depth, ..Format::GREY };
        if format.kind == ColorType::Indexed {
            format.palette = info.palette.as_deref().context("it lacks its palette")?.into();
            format.transparency = info.trns.as_deref().unwrap_or_default().into();
        }
        let mut bytes = vec![0; reader.output_buffer_size().context("it is too large")?];
        let frame = reader.next_frame(&mut bytes).context("it is damaged")?;
        ensure!((frame.width, frame.height) == (width, height), "it is an animation");

        let (mut values, mut places, mut pixels) = (Vec::new(), HashMap::new(), Vec::new());
        let mut place = 0;
        for row in bytes.chunks(frame.line_size) {
            for column in 0..width as usize {
                let value = format.read(row, column);
                // Most pixels are like the one before.
                if values.get(place) != Some(&value) {
                    place = *places.entry(value).or_insert(values.len());
                    values.extend((place == values.len()).then_some(value));
                }
                pixels.push(u16::try_from(place).ok().context("it has a photo's many colours")?);
            }
        }
        Ok(Self { format, size: [width, height], values, pixels })
    }

    /// A palette PNG of `[height, width]`, as those of Pascal VOC are.
    pub fn of_labels([height, width]: [usize; 2], labels: impl Iterator<Item = u8>) -> Self {
        let palette = (0..=255).flat_map(super::voc_colour).collect();
        let format = Format { kind: ColorType::Indexed, palette, ..Format::GREY };
        let values = (0..256).map(|byte| [byte, 0, 0, 0]).collect();
        Self {
            format,
            size: [width as u32, height as u32],
            values,
            pixels: labels.map(u16::from).collect(),
        }
    }

    /// `[height, width]`.
    pub fn shape(&self) -> [usize; 2] {
        [self.size[1] as usize, self.size[0] as usize]
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let (Self { format, size: [width, height], .. }, columns) = (self, self.size[0] as usize);
        let row_bytes = (columns * format.kind.samples() * format.depth as usize).div_ceil(8);
        let mut bytes = vec![0; row_bytes * *height as usize];
        for (row, pixels) in bytes.chunks_mut(row_bytes).zip(self.pixels.chunks(columns)) {
            for (column, &pixel) in pixels.iter().enumerate() {
                format.write(row, column, self.values[usize::from(pixel)]);
            }
        }
        write_whole(path, |file| -> Result<()> {
            let mut encoder = png::Encoder::new(file, *width, *height);
            encoder.set_color(format.kind);
            encoder.set_depth(format.depth);
            if !format.palette.is_empty() {
                encoder.set_palette(&format.palette[..]);
            }
            if !format.transparency.is_empty() {
                encoder.set_trns(&format.transparency[..]);
            }
            let mut writer = encoder.write_header()?;
            writer.write_image_data(&bytes)?;
            Ok(writer.finish()?)
        })
    }
}

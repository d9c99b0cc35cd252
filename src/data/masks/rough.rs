//! A rough mask's classes, and the way back to the values that its file had for them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use image::{ImageFormat, ImageReader};
use png::ColorType;

use super::IGNORED;
use super::stored::{Format, Stored, Value};
use crate::data::file_error;
use crate::vision::Photo;
use crate::{Error, notice};

const MOST_CLASSES: usize = 256;

/// A mask's file as [`ops::refine_mask`](crate::ops::refine_mask) needs it: each of its values is a
/// class, and other classes can be saved with the same values, in the same format.
#[derive(Clone)]
pub struct RoughMaskFile {
    classes: Vec<i32>,
    /// What the file has for each class.
    values: Vec<Value>,
    format: Format,
    size: [u32; 2],
}

impl RoughMaskFile {
    /// The class of a pixel that is to be filled in.
    pub const UNKNOWN: i32 = -1;

    /// Reads a palette, grey or RGB PNG, or a black and white JPEG, with up to 256 classes.
    ///
    /// - Beside two or more other labels, 255 is [unknown](Self::UNKNOWN), as VOC's outlines are.
    ///   It stays a class if it ends even steps, such as 0, 128, 255.
    /// - A black and white mask with soft edges, or a probability map, is cut at half. It is saved
    ///   in grey, as 0 and 255.
    pub fn open(path: impl AsRef<Path>) -> crate::Result<Self> {
        Self::read(path.as_ref(), false)
    }

    /// Like [`open`](Self::open), but 255 is always a class.
    pub fn open_keeping_255(path: impl AsRef<Path>) -> crate::Result<Self> {
        Self::read(path.as_ref(), true)
    }

    fn read(path: &Path, keep_255: bool) -> crate::Result<Self> {
        let mask = read(path).and_then(|stored| Self::new(stored, keep_255));
        mask.map_err(|error| file_error("RoughMaskFile::open", path, &error))
    }

    fn new(stored: Stored, keep_255: bool) -> Result<Self> {
        // Pixels that look alike are one class. A palette may have one colour for several.
        let index = |value: &Value| (stored.format.kind == ColorType::Indexed).then_some(value[0]);
        let keys: Vec<_> = stored.values.iter().map(index).zip(stored.colours()).collect();
        let mut kinds: BTreeMap<_, _> = keys.iter().zip(stored.values.iter().copied()).collect();
        ensure!(
            kinds.len() <= MOST_CLASSES,
            "it has {} colours, but may have {MOST_CLASSES}. The photo comes first, then the mask",
            kinds.len()
        );
        let labels = stored.labels().unwrap_or_default();
        if !keep_255 && has_unknown(&labels) {
            notice::warn(format_args!(
                "255 is taken as unknown and filled in; --keep-255 makes it a class"
            ));
            for (key, _) in keys.iter().zip(labels).filter(|&(_, label)| label == IGNORED) {
                kinds.remove(key);
            }
        }
        let class =
            |key| kinds.keys().position(|&kind| kind == key).map_or(Self::UNKNOWN, |i| i as i32);
        let class_of: Vec<_> = keys.iter().map(class).collect();
        Ok(Self {
            classes: stored.pixels.iter().map(|&value| class_of[usize::from(value)]).collect(),
            values: kinds.into_values().collect(),
            format: stored.format,
            size: stored.size,
        })
    }

    /// Each pixel's class, row by row.
    pub fn classes(&self) -> &[i32] {
        &self.classes
    }

    /// How many classes there are.
    pub fn class_count(&self) -> usize {
        self.values.len()
    }

    /// `[height, width]`.
    pub fn size(&self) -> [usize; 2] {
        [self.size[1] as usize, self.size[0] as usize]
    }

    /// Saves a class for each pixel as a PNG, in this file's format and with its values.
    pub fn save_classes(&self, classes: &[i32], path: impl AsRef<Path>) -> crate::Result<()> {
        const OP: &str = "RoughMaskFile::save_classes";
        let (pixels, count) = (self.classes.len(), self.class_count());
        if classes.len() != pixels || !classes.iter().all(|class| (0..count as i32).contains(class))
        {
            let message =
                format!("it takes a class from 0 up to {count} for each of {pixels} pixels");
            return Err(Error::InvalidArgument { op: OP, message });
        }
        let pixels = classes.iter().map(|&class| class as u16).collect();
        let stored = Stored {
            format: self.format.clone(),
            size: self.size,
            values: self.values.clone(),
            pixels,
        };
        stored.save(path.as_ref()).map_err(|error| file_error(OP, path.as_ref(), &error))
    }
}

impl std::fmt::Debug for RoughMaskFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "RoughMaskFile({:?}, {} classes)", self.size(), self.class_count())
    }
}

/// Whether 255 stands beside two other labels, and is not merely the last of even steps such as
/// 0, 128, 255.
fn has_unknown(labels: &[u8]) -> bool {
    let mut labels = labels.to_vec();
    labels.sort_unstable();
    labels.dedup();
    let is_step = |(index, &label): (usize, &u8)| {
        (index * 255 / (labels.len() - 1)).abs_diff(label.into()) <= 1
    };
    labels.len() > 2 && labels.contains(&IGNORED) && !labels.iter().enumerate().all(is_step)
}

/// The mask, or if it is black and white with soft edges, its dark and its light half.
fn read(path: &Path) -> Result<Stored> {
    ensure!(!path.is_dir(), "it is a directory");
    let file = std::io::BufReader::new(std::fs::File::open(path)?);
    if ImageReader::new(file).with_guessed_format()?.format() == Some(ImageFormat::Jpeg) {
        let picture = Photo::open(path)?;
        let (pixels, [height, width]) = (picture.pixels().as_chunks::<3>().0, picture.size());
        let is_grey = pixels.iter().all(|pixel| pixel.iter().all(|s| s.abs_diff(pixel[1]) < 32));
        ensure!(
            is_grey && picture.pixels().iter().any(|&sample| sample >= 192),
            "a JPEG can hold only a black and white mask; save labels as a PNG. \
             The photo comes first, then the mask"
        );
        return Ok(halves(
            [width as u32, height as u32],
            pixels.iter().map(|pixel| pixel[1] >= 128),
        ));
    }
    let stored = Stored::open(path)?;
    let Some(is_light) = soft_greys(&stored) else { return Ok(stored) };
    Ok(halves(stored.size, stored.pixels.iter().map(|&value| is_light[usize::from(value)])))
}

/// Whether each value is light, if they are many greys that come near to white, as labels do not.
fn soft_greys(stored: &Stored) -> Option<Vec<bool>> {
    let grey = |colour: Option<[u16; 3]>| {
        let [red, green, blue] = colour.unwrap_or_default();
        (red == green && green == blue).then_some(f64::from(red))
    };
    let greys: Vec<_> = stored.colours().into_iter().map(grey).collect::<Option<_>>()?;
    let white = if greys.iter().any(|&grey| grey > 255.0) { 65535.0 } else { 255.0 };
    let is_soft = greys.len() > 8 && greys.iter().any(|grey| (0.75 * white..white).contains(grey));
    is_soft.then(|| greys.iter().map(|&grey| grey > white / 2.0).collect())
}

fn halves(size: [u32; 2], is_light: impl Iterator<Item = bool>) -> Stored {
    notice::warn(format_args!("the mask has soft edges, so it is taken as two classes, 0 and 255"));
    let (values, pixels) = (vec![[0; 4], [255, 0, 0, 0]], is_light.map(u16::from).collect());
    Stored { format: Format::GREY, size, values, pixels }
}

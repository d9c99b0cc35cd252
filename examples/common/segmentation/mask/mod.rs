//! Masks, as people save them.

mod labels;
pub mod stored;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use image::{GrayImage, RgbImage};

use stored::{Format, Stored};

/// The label of pixels that are neither trained on nor scored.
pub const IGNORED: u8 = 255;

/// A label for each pixel.
pub type LabelMap = GrayImage;

pub fn open(path: &Path) -> Result<LabelMap> {
    let read = || {
        let stored = Stored::open(path)?;
        let labels = stored.labels()?;
        let pixels = stored.pixels.iter().map(|&value| labels[usize::from(value)]).collect();
        LabelMap::from_raw(stored.size[0], stored.size[1], pixels).context("it lacks pixels")
    };
    read().with_context(|| format!("cannot read the mask {}", path.display()))
}

/// Writes a palette PNG, as those of Pascal VOC are.
pub fn save(map: &LabelMap, path: &Path) -> Result<()> {
    let palette = (0..=255).flat_map(voc_colour).collect();
    Stored::of_bytes(map, Format::with_palette(palette)).save(path)
}

/// Refuses a mask, whose width and height are `size`, if it does not cover its photo.
pub fn check_size(mask: &Path, size: [u32; 2], path: &Path, photo: &RgbImage) -> Result<()> {
    let ([across, down], (width, height)) = (size, photo.dimensions());
    let hint = match size == [height, width] {
        true => ". A photo is turned upright as its EXIF data says, and the mask must be upright",
        false => ". Resize the mask, by the nearest neighbour",
    };
    ensure!(
        size == [width, height],
        "the mask {} is {across}x{down}, but the photo {} is {width}x{height}{hint}",
        mask.display(),
        path.display()
    );
    Ok(())
}

/// Pascal VOC deals a label's bits out to red, green and blue, from their highest bits down.
pub fn voc_colour(label: u8) -> [u8; 3] {
    let bit = |place: u32| (u32::from(label) >> place & 1) as u8;
    [0, 1, 2].map(|channel| bit(channel) << 7 | bit(channel + 3) << 6 | bit(channel + 6) << 5)
}

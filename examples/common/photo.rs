//! Photos as a viewer shows them: upright, opaque, 8-bit RGB.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use image::imageops::FilterType;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, Rgb, RgbImage};

/// Above any camera's photos, and low enough that a false header cannot take all memory.
pub const MAX_PIXELS: u64 = 250_000_000;

/// Reads a JPEG or a PNG, whatever its extension says.
pub fn open(path: &Path) -> Result<RgbImage> {
    let read = || {
        ensure!(!path.is_dir(), "it is a directory");
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        // A video given by mistake is refused by its first bytes, before all of it is read.
        file.by_ref().take(64).read_to_end(&mut bytes)?;
        format_of(&bytes)?;
        file.read_to_end(&mut bytes)?;
        decode(&bytes)
    };
    read().with_context(|| format!("cannot read the photo {}", path.display()))
}

/// Decodes a JPEG or a PNG, turns it as its EXIF data says, and lays it over white.
pub fn decode(bytes: &[u8]) -> Result<RgbImage> {
    let format = format_of(bytes)?;
    ensure!(format != ImageFormat::Jpeg || jpeg_is_whole(bytes), "the JPEG is truncated");
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut limits = Limits::default();
    limits.max_alloc = Some(8 * MAX_PIXELS);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    ensure!(
        (1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))),
        "it has {width}x{height} pixels, but a photo may have from 1 to {MAX_PIXELS}"
    );
    // Viewers show a photo whose EXIF data is damaged as it is stored.
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut photo = DynamicImage::from(opaque(DynamicImage::from_decoder(decoder)?));
    photo.apply_orientation(orientation);
    Ok(photo.into_rgb8())
}

/// The photo at another size. Every source pixel counts, so fine patterns do not alias.
pub fn resize(photo: &RgbImage, width: u32, height: u32) -> RgbImage {
    image::imageops::resize(photo, width, height, FilterType::Triangle)
}

/// The pixels as `[3, H, W]`, each channel as `(value − mean) / deviation` with values in 0..=255.
pub fn planes(photo: &RgbImage, mean: [f32; 3], deviation: [f32; 3]) -> Vec<f32> {
    let mut planes = Vec::with_capacity(photo.len());
    for channel in 0..3 {
        let values = photo.pixels().map(|pixel| f32::from(pixel[channel]));
        planes.extend(values.map(|value| (value - mean[channel]) / deviation[channel]));
    }
    planes
}

fn format_of(bytes: &[u8]) -> Result<ImageFormat> {
    match image::guess_format(bytes) {
        Ok(format @ (ImageFormat::Jpeg | ImageFormat::Png)) => Ok(format),
        Ok(other) => bail!("its format is {other:?}; convert it to JPEG or PNG"),
        Err(_) if bytes.is_empty() => bail!("it is empty"),
        Err(_) => bail!("it is neither a JPEG nor a PNG"),
    }
}

/// Whether an end marker follows the start of the pixels. The decoder does not check, and would
/// fill what is missing with grey.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
    let mut rest = bytes;
    loop {
        rest = match *rest {
            [] => return false,
            [0xff, START_OF_SCAN, ..] => return rest.windows(2).any(|pair| pair == END_OF_IMAGE),
            // A segment is skipped whole, since it may hold a thumbnail with markers of its own.
            [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default()
            }
            _ => &rest[1..],
        };
    }
}

/// The colour stored under a transparent pixel is arbitrary, so dropping alpha would not do.
fn opaque(photo: DynamicImage) -> RgbImage {
    if !photo.color().has_alpha() {
        return photo.into_rgb8();
    }
    let photo = photo.into_rgba8();
    RgbImage::from_fn(photo.width(), photo.height(), |x, y| {
        let [red, green, blue, alpha] = photo.get_pixel(x, y).0.map(u32::from);
        Rgb([red, green, blue].map(|value| (255 - ((255 - value) * alpha + 127) / 255) as u8))
    })
}

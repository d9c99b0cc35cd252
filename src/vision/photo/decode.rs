//! From a file's bytes to a photo.

use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, RgbImage};

use super::levels::Levels;
use super::{Fault, Photo, Range, check_size, jpeg, tiff};

/// The bytes that tell a file's format.
pub const SIGNATURE: u64 = 64;
const FORMATS: &str = "WebP, BMP or TIFF";

/// Whether a file has a photo's extension, or starts as one of the formats does. A pipe is none,
/// since reading it may never end.
#[cfg(feature = "cli")]
pub fn is_photo(path: &std::path::Path) -> bool {
    use std::fs::File;
    use std::io::Read;

    let mut start = Vec::new();
    ImageFormat::from_path(path).is_ok_and(is_known) && (path.is_file() || !path.exists())
        || path.is_file()
            && File::open(path)
                .and_then(|file| file.take(SIGNATURE).read_to_end(&mut start))
                .is_ok()
            && format_of(&start).is_ok()
}

fn is_known(format: ImageFormat) -> bool {
    use ImageFormat::{Bmp, Jpeg, Png, Tiff, WebP};
    matches!(format, Jpeg | Png | WebP | Bmp | Tiff)
}

pub fn format_of(bytes: &[u8]) -> Result<ImageFormat, Fault> {
    let unknown = || format!("it is neither a JPEG nor a PNG, {FORMATS}");
    match image::guess_format(bytes) {
        // A text may start with "BM" too, but has no short header's length after it.
        Ok(ImageFormat::Bmp) if bytes.get(15..18) != Some(&[0; 3]) => Err(unknown())?,
        Ok(format) if is_known(format) => Ok(format),
        Ok(other) => Err(format!("its format is {other:?}; convert it to JPEG, PNG, {FORMATS}"))?,
        // BigTIFF.
        _ if bytes.starts_with(b"II+\0") || bytes.starts_with(b"MM\0+") => Ok(ImageFormat::Tiff),
        _ if bytes.is_empty() => Err("it is empty")?,
        _ => Err(unknown())?,
    }
}

pub fn decode(bytes: &[u8], range: Range, warn: &dyn Fn(&str)) -> Result<Photo, Fault> {
    let (format, levels) = (format_of(bytes)?, Levels { range, warn, is_premultiplied: false });
    let stored = catch_unwind(AssertUnwindSafe(|| stored(bytes, format, &levels)));
    let (pixels, orientation) = stored.map_err(|_| "it is damaged")??;
    let mut photo = DynamicImage::from(pixels);
    photo.apply_orientation(orientation);
    let size = [photo.height(), photo.width()].map(|side| side as usize);
    Ok(Photo { size, pixels: photo.into_bytes() })
}

#[cfg(feature = "train")]
pub fn size(bytes: &[u8]) -> Result<[usize; 2], Fault> {
    let format = format_of(bytes)?;
    let stated = || {
        let mut decoder =
            ImageReader::with_format(Cursor::new(bytes), format).into_decoder().ok()?;
        let (width, height) = decoder.dimensions();
        use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
        let is_turned = matches!(
            decoder.orientation(),
            Ok(Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH)
        );
        Some(if is_turned { [width, height] } else { [height, width] }.map(|side| side as usize))
    };
    match catch_unwind(stated) {
        Ok(Some(size)) => check_size(size).map(|()| size),
        _ => Ok(decode(bytes, Range::OfType, &|_| {})?.size),
    }
}

/// The pixels in the file's order, and how to turn them.
fn stored(
    bytes: &[u8],
    format: ImageFormat,
    levels: &Levels<'_>,
) -> Result<(RgbImage, Orientation), Fault> {
    if format == ImageFormat::Tiff
        && let Some(found) = tiff::decode(bytes, levels)?
    {
        return Ok(found);
    }
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut limits = Limits::default();
    limits.max_alloc = Some(8 * Photo::MAX_PIXELS as u64);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    check_size([height as usize, width as usize])?;
    // Viewers show a photo whose EXIF data is damaged as it is stored.
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let whole = (format == ImageFormat::Jpeg).then(|| jpeg::decode_whole(bytes)).transpose()?;
    let pixels = match whole {
        Some(Some(pixels)) => pixels,
        Some(None) => {
            let pixels = rgb(DynamicImage::from_decoder(decoder)?, levels)?;
            (levels.warn)("the JPEG's data ends early or is damaged, so a part is filled in");
            pixels
        }
        None => rgb(DynamicImage::from_decoder(decoder)?, levels)?,
    };
    let pixels = RgbImage::from_raw(width, height, pixels).ok_or("it is damaged")?;
    Ok((pixels, orientation))
}

fn rgb(image: DynamicImage, levels: &Levels<'_>) -> Result<Vec<u8>, Fault> {
    let channels = image.color().channel_count().into();
    if let Some(flat) = image.as_flat_samples_u16() {
        levels.of_deep(flat.samples, channels, f64::from, 65535.0)
    } else if let Some(flat) = image.as_flat_samples_f32() {
        levels.of_deep(flat.samples, channels, f64::from, 1.0)
    } else {
        levels.of_bytes(image.into_bytes(), channels)
    }
}

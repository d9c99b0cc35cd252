//! The TIFFs that `image` refuses or misreads: instruments' deep ones, maps' JPEG tiles, palettes,
//! and those with more bands.

use std::io::Cursor;

use image::RgbImage;
use image::metadata::Orientation;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;
use tiff::{ColorType, TiffError};

use super::levels::Levels;
use super::{Fault, check_size};

type Reader<'a> = Decoder<Cursor<&'a [u8]>>;

/// Values of the tag `ExtraSamples`.
const PREMULTIPLIED: u16 = 1;
const ALPHA: u16 = 2;

/// `None` for any other TIFF.
pub fn decode(bytes: &[u8], levels: &Levels<'_>) -> Result<Option<(RgbImage, Orientation)>, Fault> {
    let mut decoder = Decoder::new(Cursor::new(bytes)).map_err(explained)?;
    let (width, height) = decoder.dimensions()?;
    check_size([height as usize, width as usize])?;
    let orientation = decoder.find_tag_unsigned(Tag::Orientation).ok().flatten();
    let orientation =
        orientation.and_then(Orientation::from_exif).unwrap_or(Orientation::NoTransforms);
    let mut limits = Limits::default();
    limits.decoding_buffer_size = (32 * width as usize * height as usize).min(u32::MAX as usize);
    limits.intermediate_buffer_size = bytes.len().max(limits.intermediate_buffer_size);
    let pixels = match without_palette(bytes, &mut decoder) {
        Some((grey, palette)) => Some(looked_up(&grey, &palette, limits)?),
        None => pixels(decoder.with_limits(limits), levels)?,
    };
    let image = |pixels| RgbImage::from_raw(width, height, pixels).ok_or("it is damaged");
    Ok(pixels.map(image).transpose()?.map(|image| (image, orientation)))
}

fn refused(cause: &str) -> Fault {
    format!("{cause}; save it as a grey or RGB TIFF with LZW or Deflate, or as a PNG").into()
}

fn explained(error: TiffError) -> Fault {
    match error {
        TiffError::UnsupportedError(cause) => refused(&cause.to_string()),
        other => other.into(),
    }
}

fn pixels(mut decoder: Reader<'_>, levels: &Levels<'_>) -> Result<Option<Vec<u8>>, Fault> {
    let kind = decoder.colortype().map_err(explained)?;
    let mut first = |tag| decoder.get_tag_u32_vec(tag).ok().and_then(|all| all.first().copied());
    let extra = first(Tag::ExtraSamples).and_then(|kind| u16::try_from(kind).ok());
    let is_planar = first(Tag::PlanarConfiguration) == Some(2) && kind.num_samples() > 1;
    let (is_tiled, format) =
        (first(Tag::TileWidth).is_some(), first(Tag::SampleFormat).unwrap_or(1));
    let has_alpha = matches!(extra, Some(PREMULTIPLIED | ALPHA)) && first(Tag::ColorMap).is_none();
    // Unsigned integers of up to 16 bits, and floats of 32.
    let is_usual = matches!((format, kind.bit_depth()), (1, ..=16) | (3, 32));
    let channels = match kind {
        ColorType::RGB(_) | ColorType::RGBA(_) if is_planar && is_usual && !is_tiled => {
            return Ok(None);
        }
        _ if is_planar => Err(refused("its bands are stored apart"))?,
        ColorType::Gray(8..) => 1,
        ColorType::Multiband { bit_depth: 8.., num_samples: 2 } if has_alpha => 2,
        ColorType::Multiband { num_samples, .. } => {
            Err(refused(&format!("it has {num_samples} bands, but no colours")))?
        }
        ColorType::RGB(8..) | ColorType::YCbCr(8) => 3,
        ColorType::RGBA(8..) => 4,
        _ => return Ok(None),
    };
    if !kind.bit_depth().is_power_of_two() {
        Err(refused(&format!("its samples are packed in {} bits", kind.bit_depth())))?;
    }
    let levels = Levels { is_premultiplied: extra == Some(PREMULTIPLIED), ..*levels };
    Ok(Some(match decoder.read_image().map_err(explained)? {
        DecodingResult::U8(mut all) if kind == ColorType::YCbCr(8) => {
            all.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = rgb_of(*pixel));
            all
        }
        DecodingResult::U8(all) => levels.of_bytes(all, channels)?,
        DecodingResult::I8(all) => levels.of_deep(&all, channels, f64::from, i8::MAX.into())?,
        DecodingResult::U16(all) => levels.of_deep(&all, channels, f64::from, u16::MAX.into())?,
        DecodingResult::I16(all) => levels.of_deep(&all, channels, f64::from, i16::MAX.into())?,
        DecodingResult::U32(all) => levels.of_deep(&all, channels, f64::from, u32::MAX.into())?,
        DecodingResult::I32(all) => levels.of_deep(&all, channels, f64::from, i32::MAX.into())?,
        DecodingResult::F16(all) => levels.of_deep(&all, channels, f64::from, 1.0)?,
        DecodingResult::F32(all) => levels.of_deep(&all, channels, f64::from, 1.0)?,
        DecodingResult::F64(all) => levels.of_deep(&all, channels, f64::from, 1.0)?,
        _ => Err(refused("its samples are integers of 64 bits"))?,
    }))
}

/// A file of 256 colours, relabelled as grey so that the decoder gives its indices, and its palette.
fn without_palette(bytes: &[u8], decoder: &mut Reader<'_>) -> Option<(Vec<u8>, Vec<u16>)> {
    let palette = decoder.get_tag_u16_vec(Tag::ColorMap).ok().filter(|all| all.len() == 3 * 256)?;
    // The directory's entry that says "palette", and the place of its value's low byte.
    let (entry, low) = match bytes[0] {
        b'I' => ([6, 1, 3, 0, 1, 0, 0, 0, 3, 0], 8),
        _ => ([1, 6, 0, 3, 0, 0, 0, 1, 0, 3], 9),
    };
    let directory = usize::try_from(decoder.ifd_pointer()?.0).ok()?;
    let place = directory + bytes.get(directory..)?.windows(10).position(|found| found == entry)?;
    let mut grey = bytes.to_vec();
    grey[place + low] = 1;
    Some((grey, palette))
}

fn looked_up(grey: &[u8], palette: &[u16], limits: Limits) -> Result<Vec<u8>, Fault> {
    let mut decoder = Decoder::new(Cursor::new(grey))?.with_limits(limits);
    let colour =
        |index: u8| [0, 256, 512].map(|first| (palette[first + usize::from(index)] >> 8) as u8);
    match (decoder.colortype()?, decoder.read_image().map_err(explained)?) {
        (ColorType::Gray(8), DecodingResult::U8(all)) => {
            Ok(all.into_iter().flat_map(colour).collect())
        }
        _ => Err(refused("it has a palette, and more bands")),
    }
}

/// By the matrix of JPEG, which is also TIFF's default.
fn rgb_of(pixel: [u8; 3]) -> [u8; 3] {
    let [luma, blue, red] = pixel.map(f32::from);
    let (blue, red) = (blue - 128.0, red - 128.0);
    [1.402 * red, -0.344136 * blue - 0.714136 * red, 1.772 * blue].map(|by| (luma + by + 0.5) as u8)
}

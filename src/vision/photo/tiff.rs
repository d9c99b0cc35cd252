//! The TIFFs that `image` refuses: instruments' signed and float greys, maps' JPEG tiles, and palettes.

use std::io::Cursor;

use image::RgbImage;
use image::metadata::Orientation;
use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;

use super::levels::{Levels, opaque};
use super::{Fault, check_size};

/// `None` for any other TIFF.
pub fn decode(bytes: &[u8], levels: &Levels<'_>) -> Result<Option<(RgbImage, Orientation)>, Fault> {
    let mut decoder = Decoder::new(Cursor::new(bytes))?;
    let (width, height) = decoder.dimensions()?;
    check_size([height as usize, width as usize])?;
    let orientation = decoder.find_tag_unsigned(Tag::Orientation).ok().flatten();
    let orientation =
        orientation.and_then(Orientation::from_exif).unwrap_or(Orientation::NoTransforms);
    let mut limits = Limits::default();
    limits.decoding_buffer_size = 8 * width as usize * height as usize;
    limits.intermediate_buffer_size = bytes.len().max(limits.intermediate_buffer_size);
    let refused = |kind| format!("{kind}; save it as a grey or RGB TIFF, or as a PNG");
    let finished = |pixels| match RgbImage::from_raw(width, height, pixels) {
        Some(pixels) => Ok(Some((pixels, orientation))),
        None => Err(refused("its bands are stored apart".into()).into()),
    };
    if let Some((grey, palette)) = without_palette(bytes, &mut decoder)
        && let DecodingResult::U8(all) =
            Decoder::new(Cursor::new(grey))?.with_limits(limits.clone()).read_image()?
    {
        let colour =
            |index: u8| [0, 256, 512].map(|first| (palette[first + usize::from(index)] >> 8) as u8);
        return finished(all.into_iter().flat_map(colour).collect());
    }
    let channels = match decoder.colortype().map_err(|error| refused(error.to_string()))? {
        ColorType::Gray(16 | 32 | 64) => 1,
        ColorType::Multiband { bit_depth: 8 | 16, num_samples: 2 } => 2,
        ColorType::Multiband { num_samples, .. } => {
            Err(refused(format!("it has {num_samples} bands, but no colours")))?
        }
        ColorType::YCbCr(8) => 3,
        _ => return Ok(None),
    };
    let pixels = match decoder.with_limits(limits).read_image()? {
        DecodingResult::U8(mut all) if channels == 3 => {
            all.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = rgb_of(*pixel));
            all
        }
        DecodingResult::U8(all) => opaque(&all, channels, |sample, _| sample)?,
        DecodingResult::U16(all) => levels.of_deep(&all, channels, f64::from, up_to(u16::MAX))?,
        DecodingResult::I16(all) => levels.of_deep(&all, channels, f64::from, up_to(i16::MAX))?,
        DecodingResult::U32(all) => levels.of_deep(&all, channels, f64::from, up_to(u32::MAX))?,
        DecodingResult::I32(all) => levels.of_deep(&all, channels, f64::from, up_to(i32::MAX))?,
        DecodingResult::F16(all) => levels.of_deep(&all, channels, f64::from, up_to(1))?,
        DecodingResult::F32(all) => levels.of_deep(&all, channels, f64::from, up_to(1))?,
        DecodingResult::F64(all) => levels.of_deep(&all, channels, f64::from, up_to(1))?,
        _ => Err(refused("its samples are integers of an unusual width".into()))?,
    };
    finished(pixels)
}

/// A file of 256 colours, relabelled as grey so that the decoder gives its indices, and its palette.
fn without_palette(
    bytes: &[u8],
    decoder: &mut Decoder<Cursor<&[u8]>>,
) -> Option<(Vec<u8>, Vec<u16>)> {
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

fn up_to(white: impl Into<f64>) -> [f64; 2] {
    [0.0, white.into()]
}

/// By the matrix of JPEG, which is also TIFF's default.
fn rgb_of(pixel: [u8; 3]) -> [u8; 3] {
    let [luma, blue, red] = pixel.map(f32::from);
    let (blue, red) = (blue - 128.0, red - 128.0);
    [1.402 * red, -0.344136 * blue - 0.714136 * red, 1.772 * blue].map(|by| (luma + by + 0.5) as u8)
}

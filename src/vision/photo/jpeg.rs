//! Whether a JPEG is whole. `image` does not check, and fills what is missing with grey.

use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::Fault;

/// Data for a decoder to run into, if it reads past the end of the last scan.
const FILLER: [u8; 64] = [0x55; 64];

/// What a JPEG's markers tell.
struct Scans {
    /// Where the end marker is, if there is one.
    end: Option<usize>,
    is_progressive: bool,
    /// They give every coefficient of every component in full.
    are_complete: bool,
}

/// The RGB pixels, or `None` if their data ends early or is damaged. A file that also lacks its end
/// marker is an error, since it was cut short.
pub fn decode_whole(bytes: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
    let Scans { end, is_progressive, are_complete } = scans(bytes);
    let ending =
        |filler: &[u8]| [&bytes[..end.unwrap_or(bytes.len())], filler, &[0xff, 0xd9]].concat();
    let pixels = are_complete.then(|| decode(&ending(&[]), true).ok()).flatten();
    // Even the strict decoder does not notice where a progressive scan ends early.
    let pixels = pixels.filter(|own| {
        !is_progressive || decode(&ending(&FILLER), false).is_ok_and(|other| other == *own)
    });
    if pixels.is_none() && end.is_none() {
        Err("the JPEG is truncated")?;
    }
    Ok(pixels)
}

/// Flaws in the headers, which many cameras' files have, never count.
fn decode(bytes: &[u8], is_strict: bool) -> Result<Vec<u8>, DecodeErrors> {
    let options = (DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX))
        .jpeg_set_out_colorspace(ColorSpace::RGB);
    let mut decoder =
        JpegDecoder::new_with_options(ZCursor::new(bytes), options.set_strict_mode(false));
    decoder.decode_headers()?;
    decoder.set_options(decoder.options().set_strict_mode(is_strict));
    decoder.decode()
}

fn scans(bytes: &[u8]) -> Scans {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: u8 = 0xd9;
    // Each component's id, and a bit for each coefficient that it lacks.
    let (mut rest, mut missing) = (bytes, Vec::<(u8, u64)>::new());
    let (mut is_progressive, mut has_scans) = (false, false);
    let end = loop {
        let Some(next) = rest.iter().position(|&byte| byte == 0xff) else { break None };
        rest = &rest[next..];
        let (marker, segment) = match *rest {
            [_, END_OF_IMAGE, ..] if has_scans => {
                break Some(bytes.len() - rest.len());
            }
            // A segment is skipped whole, since it may hold a thumbnail with markers of its own.
            [_, marker @ (0xc0..=0xcf | 0xda..=0xfe), high, low, ..] => (
                marker,
                rest.get(4..2 + usize::from(u16::from_be_bytes([high, low]))).unwrap_or_default(),
            ),
            _ => (0, &[][..]),
        };
        match (marker, segment) {
            (0xc0..=0xc2, [_, _, _, _, _, _, components @ ..]) => {
                missing = components.chunks(3).map(|component| (component[0], u64::MAX)).collect();
                is_progressive = marker == 0xc2;
            }
            (START_OF_SCAN, &[_, ref components @ .., first, last, bits]) => {
                let band =
                    (first..=last.min(63)).fold(0, |band, coefficient| band | 1 << coefficient);
                let given = if !is_progressive {
                    u64::MAX
                } else if bits & 15 == 0 {
                    band
                } else {
                    0
                };
                let is_in_scan = |id: u8| components.chunks(2).any(|component| component[0] == id);
                missing.iter_mut().filter(|own| is_in_scan(own.0)).for_each(|own| own.1 &= !given);
                has_scans = true;
            }
            _ => {}
        }
        rest = &rest[if segment.is_empty() { 1 } else { 4 + segment.len() }..];
    };
    Scans { end, is_progressive, are_complete: missing.iter().all(|own| own.1 == 0) }
}

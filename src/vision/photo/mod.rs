//! Photos as a viewer shows them: upright, opaque, 8-bit RGB.

mod decode;
mod file;
mod jpeg;
mod levels;
mod tiff;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

#[cfg(feature = "cli")]
pub use decode::is_photo;
pub use file::PictureFile;

use crate::files::printable;
use crate::{Error, Result, notice};

/// The largest file that is read.
const MAX_BYTES: u64 = 1 << 32;

/// Why a file is no photo.
type Fault = Box<dyn std::error::Error>;

/// A picture on the host, in 8-bit RGB.
#[derive(Clone, PartialEq, Eq)]
pub struct Photo {
    pub(super) size: [usize; 2],
    pub(super) pixels: Vec<u8>,
}

/// Options of [`Photo::open_with`].
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct PhotoOptions {
    range: Range,
}

/// The values of an image of over 8 bits that become black and white.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Range {
    #[default]
    OfType,
    OfValues,
    Given([f64; 2]),
}

impl PhotoOptions {
    /// Integers span the whole range of their type, and floats 0 to 1.
    pub fn new() -> Self {
        Self::default()
    }

    /// In an image of more than 8 bits, these values become black and white: 0 and 4095 for 12-bit
    /// data. Those beyond them are clipped.
    pub fn range(self, black: impl Into<f64>, white: impl Into<f64>) -> Self {
        Self { range: Range::Given([black.into(), white.into()]) }
    }

    /// As [`range`](Self::range), from each image's own least value to its greatest.
    pub fn auto_range(self) -> Self {
        Self { range: Range::OfValues }
    }
}

impl Photo {
    /// Above any camera's photos, and low enough that a false header cannot take all memory.
    pub const MAX_PIXELS: usize = 250_000_000;

    /// Reads a JPEG, PNG, WebP, BMP or TIFF, whatever its extension says. The photo is turned as
    /// its EXIF data says, and laid over white where it is transparent. Colour profiles are not
    /// applied. Of several pages or frames, the first is read.
    ///
    /// With more than 8 bits, the type's whole range, or 0 to 1 for floats, becomes black to white.
    /// The log gets a warning if the values lie outside that, or if nearly all are dark, as those
    /// of 12-bit data are. [`PhotoOptions`] sets another range.
    ///
    /// A JPEG whose data ends early or is damaged is read with a warning, and the rest is filled
    /// in.
    ///
    /// # Errors
    ///
    /// - A file that is cut short, or is over 4 GiB.
    /// - More than [`MAX_PIXELS`](Self::MAX_PIXELS), or a BMP with a side over 65,535.
    /// - A TIFF with bands that are not colours, in Lab, in tiles of separate planes, with packed
    ///   or 64-bit integers, or compressed by ZSTD, LZMA or Group 3. Some with a palette are
    ///   refused too.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &PhotoOptions::new())
    }

    /// Like [`open`](Self::open), with a range for images of more than 8 bits.
    pub fn open_with(path: impl AsRef<Path>, options: &PhotoOptions) -> Result<Self> {
        const OP: &str = "Photo::open";
        let (path, range) = (path.as_ref(), options.checked(OP)?);
        let name = printable(&path.to_string_lossy());
        let warn = |message: &str| notice::warn(format_args!("{name}: {message}"));
        (read(path).and_then(|bytes| decode::decode(&bytes, range, &warn)))
            .map_err(|fault| Error::File { op: OP, path: path.into(), message: fault.to_string() })
    }

    /// Like [`open`](Self::open), for a file in memory.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_bytes_with(bytes, &PhotoOptions::new())
    }

    /// Like [`open_with`](Self::open_with), for a file in memory.
    pub fn from_bytes_with(bytes: &[u8], options: &PhotoOptions) -> Result<Self> {
        const OP: &str = "Photo::from_bytes";
        let warn = |message: &str| notice::warn(format_args!("{OP}: {message}"));
        decode::decode(bytes, options.checked(OP)?, &warn)
            .map_err(|fault| Error::InvalidArgument { op: OP, message: fault.to_string() })
    }

    /// A photo of `[height, width]`, from the red, green and blue of each pixel, row by row.
    pub fn from_rgb(size: [usize; 2], pixels: Vec<u8>) -> Result<Self> {
        let bad = |message| Error::Shape { op: "Photo::from_rgb", message };
        check_size(size).map_err(|fault| bad(fault.to_string()))?;
        match (3 * size[0] * size[1], pixels.len()) {
            (needed, given) if needed == given => Ok(Self { size, pixels }),
            (needed, given) => Err(bad(format!("{size:?} needs {needed} bytes, not {given}"))),
        }
    }

    /// `[height, width]`.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// The red, green and blue of each pixel, row by row.
    pub fn pixels(&self) -> &[u8] {
        &self.pixels
    }

    /// As [`pixels`](Self::pixels), with no copy.
    pub fn into_pixels(self) -> Vec<u8> {
        self.pixels
    }

    /// Saves a PNG, or a JPEG if the name ends in `.jpg` or `.jpeg`. It appears whole or not at
    /// all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        file::save(path.as_ref(), self)
    }
}

#[cfg(feature = "train")]
impl Photo {
    /// The size that [`open`](Self::open) would give, from the header where that tells.
    pub(crate) fn size_of(path: &Path) -> Result<[usize; 2], Fault> {
        decode::size(&read(path)?)
    }

    pub(crate) fn into_image(self) -> image::RgbImage {
        let [height, width] = self.size.map(|side| side as u32);
        image::RgbImage::from_raw(width, height, self.pixels).unwrap_or_default()
    }

    pub(crate) fn from_image(image: image::RgbImage) -> Result<Self> {
        Self::from_rgb([image.height(), image.width()].map(|side| side as usize), image.into_raw())
    }
}

impl PhotoOptions {
    fn checked(&self, op: &'static str) -> Result<Range> {
        match self.range {
            Range::Given([black, white]) if !(white - black).is_normal() => {
                let message = format!("the range {black} to {white} needs two different numbers");
                Err(Error::InvalidArgument { op, message })
            }
            range => Ok(range),
        }
    }
}

impl fmt::Debug for Photo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Photo({:?})", self.size)
    }
}

fn check_size([height, width]: [usize; 2]) -> Result<(), Fault> {
    const MOST: usize = Photo::MAX_PIXELS;
    match height.saturating_mul(width) {
        1..=MOST => Ok(()),
        _ => Err(format!("it has {width}x{height} pixels, but a photo may have from 1 to {MOST}"))?,
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Fault> {
    if path.is_dir() {
        Err("it is a directory")?;
    }
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    // A video given by mistake is refused by its first bytes, before all of it is read.
    file.by_ref().take(decode::SIGNATURE).read_to_end(&mut bytes)?;
    decode::format_of(&bytes)?;
    if file.metadata()?.len() > MAX_BYTES {
        Err("it is larger than the limit of 4 GiB")?;
    }
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

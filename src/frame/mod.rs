//! From a frame of 8-bit pixels to a network's input, on the device.
//!
//! ```
//! use inbounds::Gpu;
//! use inbounds::frame::{Frame, Layout, Letterbox, PixelFormat};
//!
//! let gpu = Gpu::new()?;
//! let pixels = vec![0; 480 * 640 * 3];
//! let frame = Frame::from_bytes(&gpu, &pixels, Layout::new(PixelFormat::Rgb, [480, 640]))?;
//! let (input, placement) = frame.letterbox(Letterbox::new(320))?;
//! assert_eq!(input.shape(), [1, 3, 320, 320]);
//! assert_eq!(placement.box_to_frame([0.0, 40.0, 320.0, 280.0]), [0.0, 0.0, 640.0, 480.0]);
//! # Ok::<(), inbounds::Error>(())
//! ```

#[cfg(feature = "vision")]
mod bands;
mod letterbox;

use std::fmt;

pub(crate) use letterbox::letterbox_kernel;
pub use letterbox::{Letterbox, Placement};
#[cfg(feature = "vision")]
pub(crate) use letterbox::{Levels, Resizer};

use crate::error::zeroed;
use crate::gpu::{Call, Storage};
use crate::ops::Size2d;
use crate::{Gpu, Result};

/// The shader counts a row's bytes in 32 bits.
const MAX_BYTES: usize = i32::MAX as usize;

/// The bytes of one pixel, in order. Alpha is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PixelFormat {
    /// Red, green, blue.
    Rgb,
    /// Blue, green, red.
    Bgr,
    /// Red, green, blue, alpha.
    Rgba,
    /// Blue, green, red, alpha.
    Bgra,
}

impl PixelFormat {
    fn bytes(self) -> usize {
        match self {
            Self::Rgb | Self::Bgr => 3,
            Self::Rgba | Self::Bgra => 4,
        }
    }

    /// Where red, green and blue lie.
    fn channels(self) -> [u32; 3] {
        match self {
            Self::Rgb | Self::Rgba => [0, 1, 2],
            Self::Bgr | Self::Bgra => [2, 1, 0],
        }
    }
}

/// How pixels lie in memory, top row first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Layout {
    format: PixelFormat,
    size: [usize; 2],
    row_stride: Option<usize>,
}

impl Layout {
    /// `size` is `[height, width]`. Rows follow each other with no gap.
    pub fn new(format: PixelFormat, size: impl Into<Size2d>) -> Self {
        Self { format, size: size.into().0, row_stride: None }
    }

    /// The bytes from the start of one row to the start of the next.
    pub fn row_stride(self, bytes: usize) -> Self {
        Self { row_stride: Some(bytes), ..self }
    }

    /// The bytes of one row's pixels, rounded up to `alignment`, if a frame may have this size.
    pub(crate) fn aligned_row(self, call: Call<'_>, alignment: usize) -> Result<usize> {
        let [height, width] = self.size;
        if height == 0 || width == 0 {
            return Err(call.bad_shape(format!("a frame of [{height}, {width}] has no pixel")));
        }
        let row = width.checked_mul(self.format.bytes());
        let row = row.and_then(|row| row.checked_next_multiple_of(alignment));
        row.filter(|row| row.saturating_mul(height) <= MAX_BYTES).ok_or_else(|| {
            call.too_large(format!(
                "a frame of [{height}, {width}] is past the limit of {MAX_BYTES} bytes; \
                 pass it in parts"
            ))
        })
    }
}

/// Pixels on a device. Clones share their memory.
///
/// A frame has at most 2³¹ − 1 bytes. A new size compiles no kernel.
#[derive(Clone)]
pub struct Frame {
    // Declared before `gpu`, so that its buffers are back in the pool when the device closes.
    storage: Storage,
    gpu: Gpu,
    layout: Layout,
    /// The words of each row of `storage`.
    row_words: usize,
    /// The row and the column of `storage` at which the frame starts. It wraps below zero where
    /// `storage` has only a later band of the frame.
    corner: [usize; 2],
}

impl Frame {
    /// Uploads the pixels in `bytes`. The last row needs no padding after it.
    pub fn from_bytes(gpu: &Gpu, bytes: &[u8], layout: Layout) -> Result<Self> {
        let call = Call::new("Frame::from_bytes", gpu);
        let aligned = layout.aligned_row(call, 4)?;
        let [height, width] = layout.size;
        let row = width * layout.format.bytes();
        let stride = layout.row_stride.unwrap_or(row);
        if stride < row {
            return Err(call.bad_argument(format!(
                "the row stride is {stride}, but {width} {:?} pixels take {row} bytes",
                layout.format
            )));
        }
        let needed = stride.saturating_mul(height - 1).saturating_add(row);
        if bytes.len() < needed {
            return Err(call.bad_shape(format!(
                "a {:?} frame of [{height}, {width}] with a row stride of {stride} needs {needed} \
                 bytes, but {} were given",
                layout.format,
                bytes.len()
            )));
        }

        // Rows that start on words, and are not mostly padding, go up as they are.
        let is_usable = stride.is_multiple_of(4) && stride / 2 <= aligned;
        let storage = match is_usable.then(|| bytes.get(..stride * height)).flatten() {
            Some(rows) if rows.len() <= MAX_BYTES => call.upload(rows)?,
            _ => {
                let mut rows = zeroed(call.op, aligned * height)?;
                for (to, from) in rows.chunks_mut(aligned).zip(bytes.chunks(stride)) {
                    to[..row].copy_from_slice(&from[..row]);
                }
                call.upload(&rows)?
            }
        };
        Ok(Self::over(gpu, layout, storage))
    }

    /// A frame over `storage`, which is a whole number of words for each row.
    pub(crate) fn over(gpu: &Gpu, layout: Layout, storage: Storage) -> Self {
        let row_words = storage.words() / layout.size[0];
        Self { storage, gpu: gpu.clone(), layout, row_words, corner: [0; 2] }
    }

    /// The part of this `size` from this row and column on, which must lie inside. It is no copy.
    #[cfg(feature = "vision")]
    pub(crate) fn crop(&self, corner: [usize; 2], size: [usize; 2]) -> Self {
        let corner = [0, 1].map(|axis| self.corner[axis] + corner[axis]);
        Self { corner, layout: Layout { size, ..self.layout }, ..self.clone() }
    }

    /// `[height, width]`.
    pub fn size(&self) -> [usize; 2] {
        self.layout.size
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Frame({:?}, {:?})", self.layout.size, self.layout.format)
    }
}

//! Uploading and resizing a large photo in bands of rows, so that it need not fit the device.

use super::letterbox::Levels;
use super::{Frame, Layout, Letterbox, Placement};
use crate::gpu::Span;
use crate::{Gpu, Result, Tensor, ops};

/// About this many bytes of a large photo are uploaded at a time.
const BAND: usize = 8 << 20;

impl Frame {
    /// As [`from_bytes`](Self::from_bytes) and then [`place`](Self::place).
    /// Each band of the output's rows gets only the rows that it is made from.
    pub(crate) fn place_bytes(
        op: &'static str,
        gpu: &Gpu,
        (bytes, layout): (&[u8], Layout),
        placement: Placement,
        options: Letterbox,
        levels: Option<Levels<'_>>,
    ) -> Result<Tensor> {
        let ([height, width], size) = (layout.size, options.size);
        let row = width * layout.format.bytes();
        let (stride, reach) =
            (layout.row_stride.unwrap_or(row), placement.radius(levels)[0].ceil());
        let rows = (placement.content[0] / (height * row).div_ceil(BAND)).max(1);
        let rows = if height * row <= BAND { size[0] } else { rows };
        let band = |first: usize| {
            let (mut placement, count) = (placement, rows.min(size[0] - first));
            placement.origin[0] -= first as isize;
            let Span { start, end } = placement.taps(0, Span::all(count), reach as usize);
            // A band of the border reads nothing, but a frame has a row.
            let part = Layout { size: [(end - start).max(1), width], ..layout };
            let part = Self::from_bytes(gpu, &bytes[start * stride..], part)?;
            let whole = Self { layout, corner: [start.wrapping_neg(), 0], ..part };
            let mut options = options;
            options.size[0] = count;
            whole.place(op, placement, options, levels)
        };
        let mut bands = (0..size[0]).step_by(rows).map(band).collect::<Result<Vec<_>>>()?;
        if bands.len() == 1 { Ok(bands.remove(0)) } else { ops::concat(&bands, 2) }
    }
}

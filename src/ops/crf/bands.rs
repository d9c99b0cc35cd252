//! Working through arrays that outgrow a binding.
//!
//! Pixels and vertices are both numbered from the top of the image down, and only near ones meet.
//! So a *band* of either reads a short range of the others, which one binding usually holds.

use crate::Result;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};

/// Rows are looked at in this many parts, so there are no more bands.
const PARTS: usize = 64;
/// The most rows that [`index_ranges`] takes together, and the most words, which fit the smallest binding.
const RUN: usize = 32;
const RUN_WORDS: usize = 192;

pub(super) fn kernel() -> Kernel {
    Kernel::new("crf/reach")
}

/// Some rows of a kernel's output, and the rows of the indexed array that they read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Band {
    pub rows: Span,
    pub reach: Span,
}

/// An array that is indexed by data.
#[derive(Clone, Copy)]
pub(super) struct Indexed {
    rows: usize,
    /// The rows that one binding holds, wherever they start.
    room: usize,
}

impl Indexed {
    pub fn new(call: Call<'_>, rows: usize, quads: usize) -> Self {
        let bytes = call.gpu.limits().binding_bytes as usize;
        let room = if 16 * quads * rows <= bytes { rows } else { (bytes - 256) / 16 / quads };
        Self { rows, room: room.max(1) }
    }

    /// Whether one binding holds it, so that it needs no [`index_ranges`].
    pub fn fits(self) -> bool {
        self.rows <= self.room
    }

    pub fn one_band(self, rows: usize) -> Vec<Band> {
        vec![Band { rows: rows.into(), reach: self.rows.into() }]
    }

    /// The bands of `rows` that read this array, cut at multiples of `granule`.
    pub fn bands(self, rows: usize, granule: usize, reach_of: impl Fn(Span) -> Span) -> Vec<Band> {
        let size = rows.div_ceil(PARTS).max(1).next_multiple_of(granule);
        let shards = |reach: Span| reach.len().div_ceil(self.room).max(1);
        let mut bands: Vec<Band> = Vec::new();
        for start in (0..rows).step_by(size) {
            let rows = Span::new(start, rows.min(start + size));
            let reach = reach_of(rows);
            match bands.last_mut() {
                Some(last) if shards(hull(last.reach, reach)) == shards(last.reach) => {
                    *last = Band { rows: hull(last.rows, rows), reach: hull(last.reach, reach) };
                }
                _ => bands.push(Band { rows, reach }),
            }
        }
        bands
    }
}

/// The shortest span that holds both.
pub(super) fn hull(a: Span, b: Span) -> Span {
    match (a.is_empty(), b.is_empty()) {
        (_, true) => a,
        (true, _) => b,
        _ => Span::new(a.start.min(b.start), a.end.max(b.end)),
    }
}

/// A function from a span of the rows of `indices` to a range that holds every index in their
/// first `columns`. Waits for the device.
pub(super) fn index_ranges(
    call: Call<'_>,
    indices: &Storage,
    dims @ [len, _]: [usize; 2],
    columns: usize,
) -> Result<impl Fn(Span) -> Span + use<>> {
    let run = (RUN_WORDS / columns).min(RUN);
    let (runs, steps) = (len.div_ceil(run), (run * (columns + 2)) as u64 + 1);
    let found = call.scratch(2 * runs)?;
    call.job(kernel(), [Axis::parallel("runs", runs)])
        .param("run", run)
        .param("len", len)
        .param("columns", columns)
        .read("indices", indices, dims, |[runs]| [runs.elements(run, len), columns.into()])
        .write("ranges", &found, [runs], |tile| tile)
        .run(|[runs]| Cost::flat(runs.len() as u64, 64, steps, steps))?;
    let mut ranges = vec![[0u32; 2]; runs];
    call.download(&found, bytemuck::cast_slice_mut(&mut ranges))?;
    Ok(move |rows: Span| {
        let Span { start, end } = rows.blocks(run);
        let spans = ranges[start..end].iter().map(|&[a, b]| Span::new(a as usize, b as usize));
        spans.fold(Span::default(), hull)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bands_of(room: usize, margin: i64) -> Vec<Band> {
        let reach = |rows: Span| {
            Span::clipped(10 * rows.start as i64 - margin, 10 * rows.end as i64 + margin, 6400)
        };
        Indexed { rows: 6400, room }.bands(640, 5, reach)
    }

    #[test]
    fn each_band_is_as_long_as_one_binding_allows() {
        let band = |rows: [usize; 2], reach: [usize; 2]| Band {
            rows: Span::new(rows[0], rows[1]),
            reach: Span::new(reach[0], reach[1]),
        };
        let expected = [
            band([0, 250], [0, 3000]),
            band([250, 450], [2000, 5000]),
            band([450, 640], [4000, 6400]),
        ];
        assert_eq!(bands_of(3000, 500), expected);
    }

    #[test]
    fn rows_that_reach_everywhere_stay_together() {
        assert_eq!(bands_of(3000, 6400), [Band { rows: 640.into(), reach: 6400.into() }]);
    }
}

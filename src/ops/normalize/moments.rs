//! Means and variances, in one pass over the data.
//!
//! The moments of a line are the four words of `shaders/normalize/moments.wgsl`.

use crate::Result;
use crate::gpu::{Axis, Call, Kernel, Storage};
use crate::ops::axis::Along;
use crate::ops::runs::Runs;

/// A level of the tree that reduces a line.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Values,
    Moments,
}

impl Level {
    fn runs(self) -> Runs {
        match self {
            Self::Values => Runs::INTERLEAVED,
            Self::Moments => Runs::CONSECUTIVE,
        }
    }

    fn kernel(self) -> Kernel {
        self.runs()
            .configure(Kernel::new("normalize/moments").with("merges", self == Self::Moments))
    }

    /// The moments of each run.
    fn reduce(self, call: Call<'_>, along: Along, input: &Storage) -> Result<Storage> {
        let (Along { outer, len, inner }, runs) = (along, self.runs());
        let count = runs.count(len);
        let output = call.scratch(4 * outer * count * inner)?;
        let axes = [("outer", outer), ("runs", count), ("inner", inner)];
        call.job(self.kernel(), axes.map(|(name, len)| Axis::parallel(name, len)))
            .param("len", len)
            .read("input", input, [outer, len, inner], |[outer, own, inner]| {
                [outer, runs.elements(own, len), inner]
            })
            .write("output", &output, [outer, count, inner], |tile| tile)
            .run(|tile| runs.cost(tile, len, 1))?;
        Ok(output)
    }
}

pub(super) fn kernels() -> [Kernel; 2] {
    [Level::Values, Level::Moments].map(Level::kernel)
}

/// The moments of each line of `values`.
pub(super) fn of_lines(call: Call<'_>, along: Along, values: &Storage) -> Result<Storage> {
    let partial = Level::Values.reduce(call, along, values)?;
    merged(call, Along { len: Level::Values.runs().count(along.len), ..along }, partial)
}

/// The moments of each channel of `values` `[images, channels, cells]`.
pub(super) fn of_channels(call: Call<'_>, dims: [usize; 3], values: &Storage) -> Result<Storage> {
    let [images, channels, cells] = dims;
    // The longer axis goes first, which leaves less scratch.
    if cells >= images {
        let of_planes =
            of_lines(call, Along { outer: images * channels, len: cells, inner: 1 }, values)?;
        merged(call, Along { outer: 1, len: images, inner: channels }, of_planes)
    } else {
        let of_cells =
            of_lines(call, Along { outer: 1, len: images, inner: channels * cells }, values)?;
        merged(call, Along { outer: channels, len: cells, inner: 1 }, of_cells)
    }
}

/// The moments of all that each line of `moments` describes.
fn merged(call: Call<'_>, mut along: Along, mut moments: Storage) -> Result<Storage> {
    call.prepare(&Level::Moments.kernel())?;
    while along.len != 1 {
        moments = Level::Moments.reduce(call, along, &moments)?;
        along.len = Level::Moments.runs().count(along.len);
    }
    Ok(moments)
}

//! Means and variances, in one pass over the data.
//!
//! The moments of a line are the four words of `shaders/normalize/moments.wgsl`.

use crate::Result;
use crate::gpu::{Call, Kernel, Storage};
use crate::ops::axis::Along;
use crate::ops::teams::{self, Teams};

/// The most values that one invocation compares with its first, which may be an outlier.
const EACH: usize = 64;

/// A level of the tree that reduces a line.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Values,
    Moments,
}

impl Level {
    fn kernel(self) -> Kernel {
        Kernel::new("normalize/moments").with("merges", self == Self::Moments)
    }

    /// The moments of each run.
    fn reduce(self, call: Call<'_>, along: Along, input: &Storage) -> Result<(Along, Storage)> {
        let words = if self == Self::Moments { 4 } else { 1 };
        let teams = Teams::of_wide_elements(call, along, words).at_most(EACH);
        let results = teams.results();
        let output = call.scratch(4 * results.outer * results.len * results.inner)?;
        (teams.job(self.kernel()))
            .read("input", input, along.dims(), teams.positions())
            .write("output", &output, results.dims(), |tile| tile)
            .run(teams.cost(1, words))?;
        Ok((results, output))
    }
}

pub(super) fn kernels() -> Vec<Kernel> {
    teams::variants([Level::Values, Level::Moments].map(Level::kernel))
}

pub(super) fn prepare(call: Call<'_>) -> Result<()> {
    call.prepare(&call.variant(Level::Values.kernel()))?;
    call.prepare(&call.variant(Level::Moments.kernel()))
}

/// The moments of each line of `values`.
pub(super) fn of_lines(call: Call<'_>, along: Along, values: &Storage) -> Result<Storage> {
    let (along, partial) = Level::Values.reduce(call, along, values)?;
    merged(call, along, partial)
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
    call.prepare(&call.variant(Level::Moments.kernel()))?;
    while along.len != 1 {
        (along, moments) = Level::Moments.reduce(call, along, &moments)?;
    }
    Ok(moments)
}

//! Long sums in short runs, for kernels that include `shaders/shared/runs.wgsl`.

use crate::gpu::{Cost, Kernel, Span};

/// How a line is cut into runs, each of which one invocation sums. A block of runs must fit the
/// smallest binding, of 256 words.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    /// The most elements in a run.
    run: usize,
    /// How many runs interleave.
    block_runs: usize,
}

impl Runs {
    /// For single words along the last axis.
    pub const INTERLEAVED: Self = Self { run: 32, block_runs: 8 };
    /// For elements of up to four words.
    pub const CONSECUTIVE: Self = Self { run: 64, block_runs: 1 };

    pub fn configure(self, kernel: Kernel) -> Kernel {
        kernel.with("run", self.run).with("block_runs", self.block_runs)
    }

    /// The runs of a line of `len` elements. An empty line has one, which gives its sum.
    pub fn count(self, len: usize) -> usize {
        len.div_ceil(self.run).max(1)
    }

    /// The elements that these `runs` of a line of `len` may read.
    pub fn elements(self, runs: Span, len: usize) -> Span {
        runs.blocks(self.block_runs).elements(self.block_runs * self.run, len)
    }

    /// The cost of a `tile` of runs of such lines, with so many `reads` for each element.
    pub fn cost<const N: usize>(self, tile: [Span; N], len: usize, reads: u64) -> Cost {
        let run = len.min(self.run) as u64;
        Cost::flat(Cost::product(tile.map(Span::len)), 64, reads * run + 4, run + 1)
    }
}

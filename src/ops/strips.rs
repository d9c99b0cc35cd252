//! The host's side of `shaders/shared/strips.wgsl`.

use super::teams::NEIGHBOURS;
use crate::gpu::{Call, Cost, Job, Span};

/// How the lines of an elementwise kernel are shared among invocations.
#[derive(Clone, Copy)]
pub(super) struct Strips {
    per_invocation: usize,
    /// So many strips make neighbouring invocations touch neighbouring words even in a short line.
    least: usize,
}

impl Strips {
    /// For lines whose positions lie `stride` words apart.
    pub fn new(call: Call<'_>, per_invocation: usize, stride: usize) -> Self {
        let neighbours = if call.is_coalesced() { NEIGHBOURS } else { 1 };
        Self { per_invocation, least: neighbours.div_ceil(stride.max(1)) }
    }

    /// The strips of a line of `len` positions.
    pub fn count(self, len: usize) -> usize {
        len.div_ceil(self.per_invocation).max(len.min(self.least))
    }

    pub fn attach<const N: usize>(self, job: Job<'_, N>) -> Job<'_, N> {
        job.param("least_strips", self.least)
    }

    /// Runs `job`, whose lines lie along its axis `along`, with so many `accesses` at a position.
    pub fn run(self, job: Job<'_, 3>, along: usize, accesses: u64) -> crate::Result<()> {
        self.attach(job).run(move |tile| {
            let mut counts = tile.map(Span::len);
            let len = counts[along];
            counts[along] = self.count(len);
            let each = len.div_ceil(counts[along].max(1)) as u64;
            Cost::flat(Cost::product(counts), 64, accesses * each + 4, each + 1)
        })
    }
}

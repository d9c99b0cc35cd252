//! The host's side of `shaders/elementwise/lines.wgsl`.

use std::array::from_fn;

use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span};
use crate::ops::strips::Strips;

pub(super) const DIMENSIONS: usize = 4;
/// The inputs of the kernels that work in strips.
pub(super) const INPUTS: [&str; 4] = ["a", "b", "c", "d"];
/// The elements that one invocation computes.
const PER_INVOCATION: usize = 16;
pub(super) const WORKGROUP_SIZE: usize = 64;
/// Rows this long are worth walking along, even if another dimension is longer.
const LONG_ROW: usize = 128;

pub(super) type Tile = [Span; DIMENSIONS];

pub(super) fn lines_kernel(name: &'static str) -> Kernel {
    Kernel::new(name).with("per_invocation", PER_INVOCATION)
}

/// How a box is divided among invocations.
#[derive(Clone, Copy)]
pub(super) struct Lines {
    /// The dimension along which an invocation walks.
    along: usize,
    strips: Strips,
}

impl Lines {
    pub fn of(call: Call<'_>, sizes: [usize; DIMENSIONS]) -> Self {
        let last = DIMENSIONS - 1;
        let longest = (0..=last).max_by_key(|&axis| sizes[axis]).unwrap_or(last);
        let along = if sizes[last] >= LONG_ROW { last } else { longest };
        let stride = sizes[along + 1..].iter().product();
        Self { along, strips: Strips::new(call, PER_INVOCATION, stride) }
    }

    pub fn job(self, call: Call<'_>, kernel: Kernel, whole: Tile) -> Job<'_, DIMENSIONS> {
        let names = ["d0", "d1", "d2", "d3"];
        let along: [_; DIMENSIONS] = from_fn(|axis| axis == self.along);
        let axes = from_fn(|axis| Axis::parallel(names[axis], whole[axis]));
        self.strips.attach(call.job(kernel, axes)).param("along", along)
    }

    pub fn invocations(self, tile: Tile) -> u64 {
        let mut counts = tile.map(Span::len);
        counts[self.along] = self.strips.count(counts[self.along]);
        Cost::product(counts)
    }

    /// Of so many `invocations` in `tile`, where each element takes the time of `accesses`, and
    /// four of them `rounds` of other loops.
    pub fn cost(self, tile: Tile, invocations: u64, accesses: u64, rounds: u64) -> Cost {
        let each = tile[self.along].len().clamp(4, PER_INVOCATION) as u64;
        let steps = (PER_INVOCATION as u64 / 4 + 1) * (rounds + 2);
        Cost::flat(invocations, WORKGROUP_SIZE, each * accesses, steps)
    }
}

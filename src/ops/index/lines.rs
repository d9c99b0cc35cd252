//! The host's side of `shaders/index/lines.wgsl`.

use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span};
use crate::ops::teams::NEIGHBOURS;

/// The lines that one invocation works on.
pub(in crate::ops) const EACH: usize = 8;

/// An output `[outer, places, inner]`, each of whose places is worked out alike on every line.
#[derive(Clone, Copy)]
pub(in crate::ops) struct Lines {
    pub dims: [usize; 3],
    /// Whether the lines of an invocation differ in `outer`, and else in `inner`.
    along_outer: bool,
}

impl Lines {
    pub fn new(call: Call<'_>, dims @ [outer, _, inner]: [usize; 3]) -> Self {
        // An invocation that took several words of so short a row would be far from its neighbour.
        let would_scatter = call.is_coalesced() && (5..NEIGHBOURS * EACH).contains(&inner);
        let has_more_outer = inner < 32 * EACH && outer.min(EACH) >= inner.min(EACH);
        Self { dims, along_outer: would_scatter || has_more_outer }
    }

    /// A job over the output's three axes, and one that is `summed`.
    pub fn job(self, call: Call<'_>, kernel: Kernel, summed: Axis) -> Job<'_, 4> {
        let [outer, places, inner] = self.dims;
        let (outer, places) = (Axis::parallel("outer", outer), Axis::parallel("places", places));
        let axes = [outer, places, Axis::parallel("inner", inner), summed];
        call.job(kernel, axes).param("along_outer", self.along_outer)
    }

    pub fn invocations(self, [outer, places, inner, _]: [Span; 4]) -> u64 {
        Cost::product(match self.along_outer {
            true => [outer.len().div_ceil(EACH), places.len(), inner.len()],
            false => [outer.len(), places.len(), inner.len().div_ceil(EACH)],
        })
    }
}

//! Sharing out lines among teams of invocations.
//!
//! On a card, neighbouring invocations must touch neighbouring words. On lavapipe, barriers cost
//! more than that saves. So a kernel that works along a line has two variants from one source, by
//! the constant `coalesced`. In one, the lanes of a team read neighbouring words and join their
//! results in workgroup memory. In the other, a team is one invocation.
//!
//! | Part | Does |
//! |---|---|
//! | [`Teams`] | Cuts each line of `[outer, len, inner]` into runs, and chooses how many lanes share a run: up to 256 on a card, and else 1 |
//! | `shaders/axis/member.wgsl` | Gives an invocation its positions, and folds over them |
//! | `shaders/shared/team.wgsl` | Joins or scans the lanes' values in workgroup memory, in a fixed order |
//! | `window_teams.rs` and `shaders/shared/window_member.wgsl` | The same for the windows of pools and crops. A grid of up to 64 lanes shares a window that has four columns or more to itself |
//! | `strips.rs` | Keeps neighbours together even in a short line, for a kernel that only maps it |
//!
//! `shaders/scan/totals.wgsl` is the smallest example. A product of values has teams of one, since
//! interleaved factors may overflow where running ones do not.

use super::axis::Along;
use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span};

/// Under a card's policy, this many neighbouring invocations should touch neighbouring words.
pub(super) const NEIGHBOURS: usize = 16;
/// The most teams that interleave along `inner`.
const COLUMNS: usize = 32;
/// The positions of one lane: while the device has room for more lanes, in a line that is cut into
/// runs, and at the most.
const FEW: usize = 16;
const USUAL: usize = 64;
const MOST: usize = 512;
/// With this many workgroups, lanes take the `MOST` positions if that saves a launch.
const SEVERAL_WORKGROUPS: usize = 8;

/// The variants for either policy of `kernels` that include `shaders/shared/team.wgsl`.
pub(super) fn variants(kernels: impl IntoIterator<Item = Kernel>) -> Vec<Kernel> {
    let both = |kernel: Kernel| [false, true].map(|is| kernel.clone().with("coalesced", is));
    kernels.into_iter().flat_map(both).collect()
}

impl Call<'_> {
    pub(super) fn is_coalesced(self) -> bool {
        self.gpu.policy().kernels.coalesced
    }

    /// The one of the [`variants`] of `kernel` that this device runs.
    pub(super) fn variant(self, kernel: Kernel) -> Kernel {
        kernel.with("coalesced", self.is_coalesced())
    }

    /// That of those variants.
    pub(super) fn team_workgroup_size(self) -> usize {
        if self.is_coalesced() { 256 } else { 64 }
    }

    /// The longest piece of a tensor that one workgroup can be given, wherever it lies.
    pub(super) fn bindable_words(self) -> usize {
        (self.gpu.policy().bindable_bytes() / 4) as usize
    }
}

/// Each line is cut into runs, and one team works on each.
#[derive(Clone, Copy)]
pub(super) struct Teams<'a> {
    call: Call<'a>,
    along: Along,
    lanes: usize,
    /// The teams that interleave, on neighbouring lines along `inner`.
    columns: usize,
    run: usize,
    /// The longest run that can be bound.
    longest: usize,
}

impl<'a> Teams<'a> {
    pub fn new(call: Call<'a>, along: Along) -> Self {
        Self::of_wide_elements(call, along, 1)
    }

    /// For lines along the last axis of `[outer, inner, len]`.
    pub fn of_planes(call: Call<'a>, [outer, inner, len]: [usize; 3]) -> Self {
        let teams = Self::new(call, Along { outer: outer * inner, len, inner: 1 });
        Self { along: Along { outer, len, inner }, ..teams }
    }

    /// For a kernel of which some operand has so many `words` at each position.
    pub fn of_wide_elements(call: Call<'a>, along: Along, words: usize) -> Self {
        let longest = call.bindable_words() / words;
        let (len, size) = (along.len.min(longest), call.team_workgroup_size());
        let invocations = |lanes| Cost::product([along.outer, along.inner, lanes]);
        let filling = (call.gpu.policy().kernels.filling_workgroups * size) as u64;
        let (mut lanes, columns) = (1, along.inner.min(COLUMNS).next_power_of_two());
        let wants_more = |lanes| match lanes * columns < NEIGHBOURS {
            true => len > 4 * lanes,
            false => len > lanes * if invocations(lanes) < filling { FEW } else { USUAL },
        };
        while call.is_coalesced() && lanes * columns < size && wants_more(lanes) {
            lanes *= 2;
        }
        let is_busy = invocations(lanes) >= (SEVERAL_WORKGROUPS * size) as u64;
        let each = if is_busy && len <= lanes * MOST { MOST } else { USUAL };
        let columns = if lanes == 1 { 1 } else { columns };
        Self { call, along, lanes, columns, run: 0, longest }.taking(each)
    }

    /// Teams of one invocation, which meets the positions of its run in order.
    pub fn in_order(call: Call<'a>, along: Along) -> Self {
        Self { call, along, lanes: 1, columns: 1, run: USUAL, longest: call.bindable_words() }
    }

    /// The same teams, with runs of `each` positions for a lane, or as many as can be bound.
    pub fn taking(self, each: usize) -> Self {
        Self { run: (self.lanes * each).min(self.longest), ..self }
    }

    /// The same, with no more than `each` positions for a lane.
    pub fn at_most(self, each: usize) -> Self {
        self.taking(each.min(self.run.div_ceil(self.lanes)))
    }

    /// The runs of a line. An empty line has one, which gives its result.
    pub fn runs(self) -> usize {
        self.along.len.div_ceil(self.run).max(1)
    }

    /// The array of one result for each run.
    pub fn results(self) -> Along {
        Along { len: self.runs(), ..self.along }
    }

    /// The positions that a tile of runs covers.
    pub fn positions(self) -> impl Fn([Span; 3]) -> [Span; 3] + Copy + use<> {
        let (run, len) = (self.run, self.along.len);
        move |[outer, runs, inner]| [outer, runs.elements(run, len), inner]
    }

    /// A job of this device's variant of `kernel`, over `[outer, runs, inner]`.
    pub fn job(self, kernel: Kernel) -> Job<'a, 3> {
        let (call, Along { outer, inner, .. }) = (self.call, self.along);
        let axes = [("outer", outer), ("runs", self.runs()), ("inner", inner)];
        let axes = axes.map(|(name, len)| Axis::parallel(name, len));
        call.job(call.variant(kernel), axes).param("teams", self.shape())
    }

    /// The shader's `TeamShape`.
    pub fn shape(self) -> [u32; 4] {
        [self.along.len as u32, self.run as u32, self.lanes.ilog2(), self.columns.ilog2()]
    }

    /// The cells that a tile of `[outer, inner, runs]` covers, for teams [of planes](Self::of_planes).
    pub fn cells(self) -> impl Fn([Span; 3]) -> [Span; 3] + Copy + use<> {
        let (run, len) = (self.run, self.along.len);
        move |[outer, inner, runs]| [outer, inner, runs.elements(run, len)]
    }

    /// The cost of so many `passes` over each run, with so many `accesses` at a position in all.
    /// The team may join its results once in each pass.
    pub fn cost(self, passes: usize, accesses: usize) -> impl Fn([Span; 3]) -> Cost + use<> {
        let (Self { lanes, columns, .. }, size) = (self, self.call.team_workgroup_size());
        let each = self.along.len.min(self.run).div_ceil(lanes);
        let join = lanes.ilog2() as usize + 1;
        move |[outer, runs, inner]| {
            let inner = inner.len().next_multiple_of(columns);
            let invocations = Cost::product([outer.len(), runs.len(), inner, lanes]);
            let (accesses, steps) = (accesses * each + passes * join, passes * (each + 2 + join));
            Cost::flat(invocations, size, accesses as u64, steps as u64)
        }
    }

    /// The cost of one pass in which the team scans after every four positions of a lane.
    pub fn cost_of_scan(self) -> impl Fn([Span; 3]) -> Cost + use<> {
        let (cost, join) = (self.cost(1, 2 + self.lanes.ilog2() as usize), self.lanes.ilog2());
        move |tile| {
            let cost = cost(tile);
            Cost { steps: cost.steps * u64::from(1 + join.div_ceil(4)), ..cost }
        }
    }
}

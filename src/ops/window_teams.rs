//! Sharing out windows among teams: the host's side of `shaders/shared/window_member.wgsl`.

use crate::gpu::{Axis, Call, Cost, Job, Kernel};

const MOST_LANES: usize = 64;
/// Invocations that read closer together than this share their memory transactions anyway.
const WIDE_WINDOW: usize = 4;

/// One team works on each window.
#[derive(Clone, Copy)]
pub(super) struct WindowTeams {
    workgroup_size: usize,
    /// The rows and columns of a team's lanes, each a power of two.
    grid: [usize; 2],
}

impl WindowTeams {
    /// For the cost of a kernel that has no teams.
    pub const NONE: Self = Self { workgroup_size: 64, grid: [1, 1] };

    /// For windows of this height and width, of which a row has `count`, `spacing` cells apart.
    pub fn new(call: Call<'_>, [height, width]: [usize; 2], count: usize, spacing: usize) -> Self {
        let workgroup_size = call.team_workgroup_size();
        let own_cells = if count > 1 { width.min(spacing) } else { width };
        if !call.is_coalesced() || own_cells < WIDE_WINDOW {
            return Self { workgroup_size, ..Self::NONE };
        }
        let columns = own_cells.min(MOST_LANES).next_power_of_two();
        // If a row of windows is short, the lanes that it leaves take their next rows.
        let rows = MOST_LANES / count.saturating_mul(columns).clamp(1, MOST_LANES);
        Self {
            workgroup_size,
            grid: [(1 << rows.ilog2()).min(height.next_power_of_two()), columns],
        }
    }

    /// A job of this device's variant of `kernel`.
    pub fn job<const N: usize>(
        self,
        call: Call<'_>,
        kernel: Kernel,
        axes: [Axis; N],
    ) -> Job<'_, N> {
        call.job(call.variant(kernel), axes).param("team_bits", self.grid.map(usize::ilog2))
    }

    /// The most rows and columns of a window that one lane reads.
    pub fn share(self, [rows, columns]: [usize; 2]) -> [usize; 2] {
        [rows.div_ceil(self.grid[0]), columns.div_ceil(self.grid[1])]
    }

    /// The cost of so many `windows`, where each lane makes so many `accesses` and `steps` before
    /// its team joins their results.
    pub fn cost(self, windows: u64, accesses: u64, steps: u64) -> Cost {
        let lanes = Cost::product(self.grid);
        let (invocations, join) = (windows.saturating_mul(lanes), u64::from(lanes.ilog2()));
        Cost::flat(invocations, self.workgroup_size, accesses + join, steps + join + 1)
    }
}

// Sharing out the cells of windows. A team's lanes form a grid, which steps over its window, so
// that they read neighbouring cells. Vectors are (row, column). See `src/ops/window_teams.rs`.

{% include "shared/team.wgsl" %}

struct Member {
    // Its team's number, as a flat index.
    window: u32,
    // Its first cell in the window, and the distance to its next.
    offset: vec2<u32>,
    step: vec2<u32>,
    team: Team,
}

// The base-2 logarithms of the grid's sides.
fn team_bits() -> vec2<u32> {
    return {% if coalesced %}p.team_bits{% else %}vec2(0u){% endif %};
}

fn team_lanes() -> u32 {
    return 1u << (team_bits().x + team_bits().y);
}

fn member_of(invocation: u32) -> Member {
    let bits = team_bits();
    let grid = vec2(1u) << bits;
    let lane = invocation & (team_lanes() - 1u);
    let offset = vec2(lane >> bits.y, lane & (grid.y - 1u));
    return Member(invocation >> (bits.x + bits.y), offset, grid, Team(invocation % WORKGROUP_SIZE, lane, 1u));
}

// For kernels that combine all labels of a pixel. A team takes a row's quads in turns.

{% include "shared/team.wgsl" %}

struct Member {
    team: Team,
    pixel: u32,
    // Its first quad. That of a spare invocation is past the last.
    quad: u32,
}

fn quads() -> u32 {
    return div_ceil(p.labels, 4u);
}

fn team_lanes() -> u32 {
    return {{ "p.lanes" if coalesced else "1u" }};
}

fn member_of(invocation: u32) -> Member {
    let team = Team(invocation % WORKGROUP_SIZE, invocation % team_lanes(), 1u);
    let pixel = p.pixels.start + invocation / team_lanes();
    return Member(team, pixel, select(quads(), team.lane, pixel < p.pixels.end));
}

{{ team_addition("f32") }}

{% include "axis/member.wgsl" %}
{% include "axis/rank.wgsl" %}

struct Params {
    outer: Span,
    runs: Span,
    inner: Span,
    teams: TeamShape,
    input: Window,
    origins: Window,
    output: Window,
    positions: Window,
    is_integer: u32,
    is_smallest: u32,
    last_wins: u32,
    has_origins: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
// Where each input lay along the axis, if it is the winner of an earlier run.
@group(0) @binding(1) var<storage, read> origins: array<u32>;
@group(0) @binding(2) var<storage, read_write> output: array<u32>;
@group(0) @binding(3) var<storage, read_write> positions: array<u32>;

// A rank, and what breaks a tie: the position, negated unless the last wins.
fn term(member: Member, i: u32) -> vec2<i32> {
    return vec2(rank_of(input[at(p.input, member, i)]), select(-i32(i), i32(i), p.last_wins != 0u));
}

fn better(a: vec2<i32>, b: vec2<i32>) -> vec2<i32> {
    return select(a, b, (b.x > a.x) | ((b.x == a.x) & (b.y > a.y)));
}

{{ team_join("team_best", "vec2<i32>", "better") }}

// One team finds the winner of one run of one line.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let member = member_of(id.x, p.outer, p.runs, p.inner);
    var best = vec2(lowest_rank(), BELOW_ALL);
    {{ fold("best", "better", "term") }}
    best = team_best(member.team, best);
    if member.leads {
        var position = u32(abs(best.y));
        if p.has_origins != 0u {
            position = origins[at(p.origins, member, position)];
        }
        output[at(p.output, member, member.run)] = value_of(best.x);
        positions[at(p.positions, member, member.run)] = position;
    }
}

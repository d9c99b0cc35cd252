{% include "axis/member.wgsl" %}
{% include "top_k/key.wgsl" %}

struct Params {
    outer: Span,
    runs: Span,
    inner: Span,
    teams: TeamShape,
    input: Window,
    picks: Window,
    k: u32,
    is_float: u32,
    flip: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read_write> picks: array<u32>;

// A candidate is a key and its column. This comes after all of them.
const NONE = vec2(0xffffffffu);

fn precedes(a: vec2<u32>, b: vec2<u32>) -> bool {
    return (a.x < b.x) | ((a.x == b.x) & (a.y < b.y));
}

fn earlier(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(b, a, precedes(a, b));
}

fn candidate(member: Member, floor: vec2<u32>, column: u32) -> vec2<u32> {
    let own = vec2(key_of(input[at(p.input, member, column)]), column);
    return select(own, NONE, precedes(own, floor));
}

{{ team_join("team_best", "vec2<u32>", "earlier") }}

// One team goes through one whole row once for each rank, for the best after the last pick.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let member = member_of(id.x, p.outer, p.runs, p.inner);
    var floor = vec2(0u);
    for (var rank = 0u; rank < p.k; rank++) {
        var best = NONE;
        {{ fold("best", "earlier", "candidate", "member, floor") }}
        best = team_best(member.team, best);
        if member.leads {
            picks[at2(p.picks, member.outer, rank)] = member.outer * p.teams.len + best.y;
        }
        floor = best + vec2(0u, 1u);
    }
}

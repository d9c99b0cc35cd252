{% include "axis/member.wgsl" %}

struct Params {
    outer: Span,
    runs: Span,
    inner: Span,
    teams: TeamShape,
    input: Window,
    sums: Window,
    offset: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read_write> sums: array<vec2<f32>>;

// Values from 2^40 on are summed apart, divided by 2^shift, so that no sum of squares overflows.
// One that is not finite then counts as 2^128 or more, which no norm in an f32 reaches.
const LARGE_BITS = (127u + 40u) << 23u;
const SHIFT_BITS = {{ shift }}u << 23u;

fn term(member: Member, i: u32) -> vec2<f32> {
    let magnitude = input[at(p.input, member, i)] & 0x7fffffffu;
    let is_large = magnitude >= LARGE_BITS;
    let value = bitcast<f32>(select(magnitude, magnitude - SHIFT_BITS, is_large));
    return select(vec2(value * value, 0.0), vec2(0.0, value * value), is_large);
}

{{ team_addition("vec2<f32>") }}

// One team sums the squares of one run: of its small values, and of its large ones.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let member = member_of(id.x, p.outer, p.runs, p.inner);
    var sum = vec2(0.0);
    {{ fold("sum", "add", "term") }}
    sum = team_sum(member.team, sum);
    if member.leads {
        sums[at1(p.sums, p.offset + member.run)] = sum;
    }
}

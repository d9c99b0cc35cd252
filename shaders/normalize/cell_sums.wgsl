{% include "axis/member.wgsl" %}
{% include "normalize/standardize.wgsl" %}

struct Params {
    outer: Span,
    runs: Span,
    inner: Span,
    teams: TeamShape,
    input: Window,
    gradient: Window,
    moments: Window,
    sums: Window,
    epsilon: f32,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> gradient: array<f32>;
@group(0) @binding(2) var<storage, read> moments: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> sums: array<vec2<f32>>;

fn terms_at(member: Member, row: u32) -> vec2<f32> {
    let own = moments[at1(p.moments, row)];
    let slope = gradient[at(p.gradient, member, row)];
    return vec2(slope, slope * (centred(input[at(p.input, member, row)], own) * inverse_deviation(own)));
}

{{ team_addition("vec2<f32>") }}

// One team sums the gradients of one cell's bias and weight over one run of a layer norm's rows.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let member = member_of(id.x, p.outer, p.runs, p.inner);
    var sum = vec2(0.0);
    {{ fold("sum", "add", "terms_at") }}
    sum = team_sum(member.team, sum);
    if member.leads {
        sums[at(p.sums, member, member.run)] = sum;
    }
}

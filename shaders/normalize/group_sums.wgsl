{% include "axis/member.wgsl" %}
{% include "normalize/standardize.wgsl" %}

struct Params {
    images: Span,
    channels: Span,
    runs: Span,
    teams: TeamShape,
    input: Window,
    gradient: Window,
    moments: Window,
    weight: Window,
    weighted_sums: Window,
    sums: Window,
    epsilon: f32,
    group_channels: u32,
    per_cell: u32,
    has_weight: u32,
    has_sums: u32,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> gradient: array<f32>;
@group(0) @binding(2) var<storage, read> moments: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> weight: array<f32>;
@group(0) @binding(4) var<storage, read_write> weighted_sums: array<vec2<f32>>;
@group(0) @binding(5) var<storage, read_write> sums: array<vec2<f32>>;

fn terms_at(member: Member, own: vec4<f32>, inverse: f32, cell: u32) -> vec2<f32> {
    var slope = gradient[at3(p.gradient, member.outer, member.inner, cell)];
    if (p.has_weight & p.per_cell) != 0u {
        slope *= weight[at1(p.weight, cell)];
    }
    let standard = centred(input[at3(p.input, member.outer, member.inner, cell)], own) * inverse;
    return vec2(slope, slope * standard);
}

{{ team_addition("vec2<f32>") }}

// One team sums the gradient, and its product with the standardised input, over one run of one
// plane: with the weight for the input's gradient, and without it for the parameters'.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let member = member_of(id.x, p.images, p.runs, p.channels);
    let image = member.outer;
    let channel = member.inner;
    let own = moments[at2(p.moments, image, channel / p.group_channels)];
    let inverse = inverse_deviation(own);
    var sum = vec2(0.0);
    {{ fold("sum", "add", "terms_at", "member, own, inverse") }}
    sum = team_sum(member.team, sum);
    if !member.leads {
        return;
    }
    if p.has_sums != 0u {
        sums[at3(p.sums, channel, image, member.run)] = sum;
    }
    if p.has_weight > p.per_cell {
        sum *= weight[at1(p.weight, channel)];
    }
    weighted_sums[at3(p.weighted_sums, image, channel, member.run)] = sum;
}

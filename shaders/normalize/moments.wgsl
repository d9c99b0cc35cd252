{% include "shared/order.wgsl" %}
{% include "axis/member.wgsl" %}

struct Params {
    outer: Span,
    runs: Span,
    inner: Span,
    teams: TeamShape,
    input: Window,
    output: Window,
}

// Moments are (mean, remainder, variance, count). The remainder is what rounding took from the mean.
{% if merges %}
@group(0) @binding(0) var<storage, read> input: array<vec4<f32>>;
{% else %}
@group(0) @binding(0) var<storage, read> input: array<f32>;
{% endif %}
@group(0) @binding(1) var<storage, read_write> output: array<vec4<u32>>;

fn moments_at(index: u32) -> vec4<f32> {
{% if merges %}
    return input[index];
{% else %}
    return vec4(input[index], 0.0, 0.0, 1.0);
{% endif %}
}

// The moments of `count` values, whose mean lies `shift` from `pivot`.
fn moments_about(pivot: f32, shift: f32, variance: f32, count: f32) -> vec4<f32> {
    let mean = opaque(pivot + shift, p.input.zero);
    return vec4(mean, shift - opaque(mean - pivot, p.input.zero), variance, count);
}

// Those of a lane's own positions. It sums deviations from the first mean, so equal values give
// exact zeros, and little cancels however large the mean is.
fn own_moments(member: Member) -> vec4<f32> {
    var pivot = vec4(0.0);
    if member.first < member.end {
        pivot = moments_at(at(p.input, member, member.first));
    }
    // Weights are relative to the pivot's, so that large counts overflow nothing.
    let unit = 1.0 / max(pivot.w, 1.0);
    var sums = vec2(0.0);
    var count = 0.0;
    for (var i = member.first; i < member.end; i += team_lanes()) {
        let part = moments_at(at(p.input, member, i));
        let deviation = opaque(part.x - pivot.x, p.input.zero) + part.y;
        sums += part.w * unit * vec2(deviation, deviation * deviation + part.z);
        count += part.w;
    }
    let means = sums / (max(count, 1.0) * unit);
    return moments_about(pivot.x, means.x, means.y - means.x * means.x, count);
}

// Chan's formula. Only `b` may be of no values.
fn merged(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    let count = a.w + b.w;
    let shares = vec2(a.w, b.w) / max(count, 1.0);
    let gap = opaque(b.x - a.x, p.input.zero) + opaque(b.y - a.y, p.input.zero);
    let variance = shares.x * a.z + shares.y * b.z + (shares.x * gap) * (shares.y * gap);
    return select(moments_about(a.x, a.y + shares.y * gap, variance, count), a, b.w == 0.0);
}

{{ team_join("team_moments", "vec4<f32>", "merged") }}

// One team finds the moments of one run.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let member = member_of(id.x, p.outer, p.runs, p.inner);
    let moments = team_moments(member.team, own_moments(member));
    if member.leads {
        let variance = opaque(moments.z, p.input.zero);
        // An infinite variance would turn every output into a plausible 0.
        let variance_bits = select(NAN_BITS, bitcast<u32>(max(variance, 0.0)), is_finite(variance));
        let words = bitcast<vec4<u32>>(moments);
        output[at(p.output, member, member.run)] = vec4(words.xy, variance_bits, words.w);
    }
}

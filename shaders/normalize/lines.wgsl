{% include "shared/order.wgsl" %}
{% include "shared/team.wgsl" %}
{% include "normalize/standardize.wgsl" %}

struct Params {
    outer: Span,
    groups: Span,
    inner: Span,
    input: Window,
    weight: Window,
    bias: Window,
    output: Window,
    moments: Window,
    len: u32,
    // A power of two that keeps a line's sum from overflowing, and what then makes it the mean.
    shrink: f32,
    grow: f32,
    epsilon: f32,
    centres: u32,
    overflow_gives_zero: u32,
    has_weight: u32,
    has_bias: u32,
    has_moments: u32,
{% if not per_cell %}
    // The neighbours in a line that share a weight.
    cells: u32,
{% endif %}
{% if coalesced %}
    // The invocations that share a line, and how far apart they are. Both are powers of two.
    lanes: u32,
    spacing: u32,
{% endif %}
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> weight: array<f32>;
@group(0) @binding(2) var<storage, read> bias: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;
@group(0) @binding(4) var<storage, read_write> moments: array<vec4<u32>>;

fn team_lanes() -> u32 {
    return {{ "p.lanes" if coalesced else "1u" }};
}

{{ team_addition("vec2<f32>") }}

// A line's lanes find its mean, then its variance, and then normalise it. The mean is taken about
// the first value, so equal values give exact zeros, and the second pass finds its rounding error.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let lanes = team_lanes();
    let spacing = {{ "p.spacing" if coalesced else "1u" }};
    let lane = thread / spacing % lanes;
    let team = Team(thread, lane, spacing);
    let member = thread % spacing + thread / (spacing * lanes) * spacing;
    let line = workgroup.x * (WORKGROUP_SIZE / lanes) + member;
    let lines = len(p.outer) * len(p.groups) * len(p.inner);
    // A spare invocation has no work, but must reach the barriers.
    let end = select(0u, p.len, line < lines);
    var index = min(line, lines - 1u);
    let inner = take_from(&index, p.inner);
    let group = take_from(&index, p.groups);
    let outer = p.outer.start + index;
    let first = at4(p.input, outer, group, 0u, inner);
    let zero = p.input.zero;

    let pivot = input[first];
    let small_pivot = opaque(pivot * p.shrink, zero);
    var sums = vec2(0.0);
    for (var i = lane; i < end * p.centres; i += lanes) {
        let small = opaque(input[first + i * p.input.strides.z] * p.shrink, zero);
        sums.x += opaque(small - small_pivot, zero);
    }
    let offset = team_sum(team, sums).x * p.grow;
    let mean = opaque(select(0.0, pivot + offset, p.centres != 0u), zero);

    sums = vec2(0.0);
    for (var i = lane; i < end; i += lanes) {
        let deviation = opaque(input[first + i * p.input.strides.z] - mean, zero);
        sums += vec2(deviation, opaque(deviation * deviation, zero)) * p.shrink;
    }
    let means = team_sum(team, sums) * p.grow;
    let remainder = select(0.0, means.x, p.centres != 0u);
    let variance = opaque(means.y - remainder * remainder, zero);
    let variance_bits = select(NAN_BITS, bitcast<u32>(max(variance, 0.0)), is_finite(variance));
    let own = vec4(mean, remainder, bitcast<f32>(variance_bits), f32(p.len));
    if (p.has_moments != 0u) & (lane == 0u) & (end != 0u) {
        let words = bitcast<vec4<u32>>(own);
        moments[at3(p.moments, outer, group, inner)] = vec4(words.xy, variance_bits, words.w);
    }
    let overflowed = bitcast<u32>(opaque(means.y, zero)) == INFINITY_BITS;
    let inverse = select(inverse_deviation(own), 0.0, overflowed & (p.overflow_gives_zero != 0u));

    let first_output = at4(p.output, outer, group, 0u, inner);
    for (var i = lane; i < end; i += lanes) {
{% if per_cell %}
        let parameter = i;
{% else %}
        let parameter = i / p.cells;
{% endif %}
        var value = centred(input[first + i * p.input.strides.z], own) * inverse;
        if p.has_weight != 0u {
            value *= weight[at2(p.weight, group, parameter)];
        }
        if p.has_bias != 0u {
            value += bias[at2(p.bias, group, parameter)];
        }
        output[first_output + i * p.output.strides.z] = value;
    }
}

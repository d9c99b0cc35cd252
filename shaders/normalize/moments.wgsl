{% include "shared/order.wgsl" %}
{% include "shared/runs.wgsl" %}

struct Params {
    outer: Span,
    runs: Span,
    inner: Span,
    input: Window,
    output: Window,
    len: u32,
}

// Moments are (mean, remainder, variance, count). The remainder is what rounding took from the mean.
{% if merges %}
@group(0) @binding(0) var<storage, read> input: array<vec4<f32>>;
{% else %}
@group(0) @binding(0) var<storage, read> input: array<f32>;
{% endif %}
@group(0) @binding(1) var<storage, read_write> output: array<vec4<u32>>;

fn moments_at(at: u32) -> vec4<f32> {
{% if merges %}
    return input[at];
{% else %}
    return vec4(input[at], 0.0, 0.0, 1.0);
{% endif %}
}

// One invocation finds the moments of one run. It sums deviations from the run's first mean, so
// equal values give exact zeros, and little cancels however large the mean is.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let inner = take_from(&index, p.inner);
    let place = take_from(&index, p.runs);
    if index >= len(p.outer) {
        return;
    }
    let outer = p.outer.start + index;
    let at = at3(p.output, outer, place, inner);
    if p.len == 0u {
        output[at] = vec4(0u);
        return;
    }
    let run = run_of(place, p.len);
    let pivot = moments_at(at3(p.input, outer, run.start, inner));
    // Weights are relative to the pivot's, so that large counts overflow nothing.
    let unit = 1.0 / max(pivot.w, 1.0);

    var sums = vec2(0.0);
    var count = 0.0;
    for (var i = run.start; i < run.end; i += run.step) {
        let part = moments_at(at3(p.input, outer, i, inner));
        let deviation = opaque(part.x - pivot.x, p.input.zero) + part.y;
        sums += part.w * unit * vec2(deviation, deviation * deviation + part.z);
        count += part.w;
    }
    let means = sums / (max(count, 1.0) * unit);
    let mean = opaque(pivot.x + means.x, p.input.zero);
    let remainder = means.x - opaque(mean - pivot.x, p.input.zero);
    let variance = opaque(means.y - means.x * means.x, p.input.zero);
    // An infinite variance would turn every output into a plausible 0.
    let variance_bits = select(NAN_BITS, bitcast<u32>(max(variance, 0.0)), is_finite(variance));
    output[at] = vec4(bitcast<vec2<u32>>(vec2(mean, remainder)), variance_bits, bitcast<u32>(count));
}

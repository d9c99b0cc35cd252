{% include "shared/order.wgsl" %}
{% include "shared/strips.wgsl" %}
{% include "axis/exponential.wgsl" %}

struct Params {
    outer: Span,
    positions: Span,
    inner: Span,
    input: Window,
    other: Window,
    largest: Window,
    total: Window,
    output: Window,
    len: u32,
    least_strips: u32,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> other: array<f32>;
@group(0) @binding(2) var<storage, read> largest: array<f32>;
@group(0) @binding(3) var<storage, read> total: array<f32>;
@group(0) @binding(4) var<storage, read_write> output: array<u32>;

// One invocation computes up to PER_INVOCATION evenly spaced positions along the axis.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let spacing = spacing_of(p.positions);
    var index = id.x;
    let inner = take_from(&index, p.inner);
    let start = p.positions.start + take(&index, spacing);
    if index >= len(p.outer) {
        return;
    }
    let outer = p.outer.start + index;
    let sum = total[at3(p.total, outer, 0u, inner)];
{% if function == "softmax" %}
    let peak = largest[at3(p.largest, outer, 0u, inner)];
{% endif %}

    for (var i = start; i < p.positions.end; i += spacing) {
{% if function == "mean_gradient" %}
        let bits = bitcast<u32>(sum / f32(p.len));
{% elif function == "softmax" %}
        let probability = softmax_of(input[at3(p.input, outer, i, inner)], peak, sum);
        let bits = select(NAN_BITS, bitcast<u32>(probability), is_finite(peak));
{% elif function == "softmax_gradient" %}
        let gradient = other[at3(p.other, outer, i, inner)];
        let bits = bitcast<u32>(input[at3(p.input, outer, i, inner)] * (gradient - sum));
{% endif %}
        output[at3(p.output, outer, i, inner)] = bits;
    }
}

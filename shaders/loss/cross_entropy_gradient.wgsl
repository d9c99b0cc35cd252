{% include "shared/order.wgsl" %}
{% include "shared/strips.wgsl" %}
{% include "axis/exponential.wgsl" %}

struct Params {
    outer: Span,
    classes: Span,
    inner: Span,
    logits: Window,
    labels: Window,
    largest: Window,
    total: Window,
    gradient: Window,
    output: Window,
    has_ignored: u32,
    ignored: u32,
    // 1 if each label has its own gradient, and 0 if one serves all.
    per_label: u32,
    least_strips: u32,
}

@group(0) @binding(0) var<storage, read> logits: array<f32>;
@group(0) @binding(1) var<storage, read> labels: array<u32>;
@group(0) @binding(2) var<storage, read> largest: array<f32>;
@group(0) @binding(3) var<storage, read> total: array<f32>;
@group(0) @binding(4) var<storage, read> gradient: array<f32>;
@group(0) @binding(5) var<storage, read_write> output: array<u32>;

// One invocation computes up to PER_INVOCATION evenly spaced classes of one label.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let spacing = spacing_of(p.classes);
    var index = id.x;
    let inner = take_from(&index, p.inner);
    let start = p.classes.start + take(&index, spacing);
    if index >= len(p.outer) {
        return;
    }
    let outer = p.outer.start + index;
    let label = labels[at2(p.labels, outer, inner)];
    let is_counted = (p.has_ignored == 0u) | (label != p.ignored);
    let peak = largest[at2(p.largest, outer, inner)];
    let sum = total[at2(p.total, outer, inner)];
    let scale = gradient[at2(p.gradient, outer * p.per_label, inner * p.per_label)];

    for (var i = start; i < p.classes.end; i += spacing) {
        let probability = softmax_of(logits[at3(p.logits, outer, i, inner)], peak, sum);
        let bits = select(NAN_BITS, bitcast<u32>((probability - f32(i == label)) * scale), is_finite(peak));
        output[at3(p.output, outer, i, inner)] = select(0u, bits, is_counted);
    }
}

{% include "shared/order.wgsl" %}

struct Params {
    outer: Span,
    inner: Span,
    classes: Span,
    logits: Window,
    labels: Window,
    largest: Window,
    total: Window,
    losses: Window,
    counts: Window,
    class_count: u32,
    has_ignored: u32,
    ignored: u32,
    first: u32,
}

@group(0) @binding(0) var<storage, read> logits: array<f32>;
@group(0) @binding(1) var<storage, read> labels: array<u32>;
// Each line's largest logit, and its sum of exp(logit - largest).
@group(0) @binding(2) var<storage, read> largest: array<f32>;
@group(0) @binding(3) var<storage, read> total: array<f32>;
@group(0) @binding(4) var<storage, read_write> losses: array<u32>;
@group(0) @binding(5) var<storage, read_write> counts: array<f32>;

// One invocation computes the loss of one label, in the launch that sees its class. Status word 0
// is set if a label is out of range; word 1 is one such label, and word 2 its row.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let inner = take_from(&index, p.inner);
    if index >= len(p.outer) {
        return;
    }
    let outer = p.outer.start + index;
    let label = labels[at2(p.labels, outer, inner)];
    let is_counted = (p.has_ignored == 0u) | (label != p.ignored);

    if is_counted & (label >= p.classes.start) & (label < p.classes.end) {
        let peak = largest[at2(p.largest, outer, inner)];
        // Regrouped, the sum would lose the logarithm beside large logits.
        let gap = opaque(peak - logits[at3(p.logits, outer, label, inner)], p.logits.zero);
        let sum = total[at2(p.total, outer, inner)];
        // Near 1, WGSL's logarithm may be 2^-21 off, and so below 0.
        let loss = gap + select(max(log(sum), 0.0), 0.0, sum == 1.0);
        losses[at2(p.losses, outer, inner)] = select(NAN_BITS, bitcast<u32>(loss), is_finite(peak));
    } else if p.first != 0u {
        losses[at2(p.losses, outer, inner)] = 0u;
    }
    counts[at2(p.counts, outer, inner)] = f32(is_counted);
    if is_counted & (label >= p.class_count) {
        if atomicExchange(&status[0], 1u) == 0u {
            atomicStore(&status[1], label);
            atomicStore(&status[2], outer);
        }
    }
}

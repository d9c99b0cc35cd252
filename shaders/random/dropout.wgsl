{% include "random/bits.wgsl" %}
{% include "shared/each.wgsl" %}

struct Params {
    elements: Span,
    input: Window,
    output: Window,
    key: vec2<u32>,
    // An element is dropped if its 31 random bits are below this.
    threshold: u32,
    scale: f32,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read_write> output: array<f32>;

fn visit(i: u32) {
    let is_dropped = (random_bits(p.key, i) >> 1u) < p.threshold;
    output[at1(p.output, i)] = select(input[at1(p.input, i)] * p.scale, 0.0, is_dropped);
}

{% include "random/bits.wgsl" %}
{% include "shared/each.wgsl" %}

struct Params {
    elements: Span,
    output: Window,
    key: vec2<u32>,
    is_normal: u32,
    centre: f32,
    scale: f32,
}

@group(0) @binding(0) var<storage, read_write> output: array<f32>;

fn visit(i: u32) {
    var value = 2.0 * random_fraction(p.key, i) - 1.0;
    if p.is_normal != 0u {
        // Box and Muller's method. No element has the second counter as its own.
        let squared = -2.0 * log(random_fraction(p.key, i | 0x80000000u));
        value = sqrt(max(squared, 0.0)) * cos(3.14159265 * value);
    }
    output[at1(p.output, i)] = p.centre + value * p.scale;
}

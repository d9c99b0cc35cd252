{% include "shared/each.wgsl" %}

struct Params {
    elements: Span,
    a: Window,
    b: Window,
    output: Window,
    factors: vec2<f32>,
    has_a: u32,
}

@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<f32>;

fn visit(i: u32) {
    var sum = p.factors.y * b[at1(p.b, i)];
    if p.has_a != 0u {
        sum += p.factors.x * a[at1(p.a, i)];
    }
    output[at1(p.output, i)] = sum;
}

{% include "shared/each.wgsl" %}

struct Params {
    elements: Span,
    packed: Window,
    output: Window,
    to_float: u32,
}

@group(0) @binding(0) var<storage, read> packed: array<u32>;
@group(0) @binding(1) var<storage, read_write> output: array<u32>;

// Makes byte `i` an `i32` or an `f32`.
fn visit(i: u32) {
    let byte = (packed[at1(p.packed, i / 4u)] >> (8u * (i % 4u))) & 255u;
    output[at1(p.output, i)] = select(byte, bitcast<u32>(f32(byte)), p.to_float != 0u);
}

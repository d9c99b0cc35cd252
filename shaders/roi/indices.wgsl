{% include "roi/bin.wgsl" %}

struct Params {
    elements: Span,
    argmax: Window,
    indices: Window,
    width: u32,
}

@group(0) @binding(0) var<storage, read> argmax: array<u32>;
@group(0) @binding(1) var<storage, read_write> indices: array<u32>;

// One invocation turns the row and the column of one maximum into its place in the plane.
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = p.elements.start + id.x;
    if i >= p.elements.end {
        return;
    }
    let cell = argmax[at1(p.argmax, i)];
    let bits = column_bits(p.width);
    let row = cell >> bits;
    indices[at1(p.indices, i)] = select(row * p.width + cell - (row << bits), NO_CELL, cell == NO_CELL);
}

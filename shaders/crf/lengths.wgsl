{% include "crf/terms.wgsl" %}

struct Params {
    rows: Span,
    bounds: Window,
    keys: Window,
    block: u32,
    length_bits: u32,
    into_vertices: u32,
}

@group(0) @binding(1) var<storage, read_write> keys: array<u32>;

// One invocation gives one row a key that sorts it, within its block, by the entries that it sums.
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = p.rows.start + id.x;
    if row >= p.rows.end {
        return;
    }
    let terms = terms_of(row, 0u);
    let count = min(terms.y - terms.x + terms.w - terms.z, (1u << p.length_bits) - 1u);
    keys[at1(p.keys, row)] = ((row / p.block) << p.length_bits) | count;
}

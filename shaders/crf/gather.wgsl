{% include "crf/shard.wgsl" %}

struct Params {
    elements: Span,
    shard: Span,
    indices: Window,
    source: Window,
    output: Window,
    column: u32,
    first: u32,
}

@group(0) @binding(0) var<storage, read> indices: array<u32>;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> output: array<u32>;

// One invocation copies one indexed word into a column of the output.
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = p.elements.start + id.x;
    if i >= p.elements.end {
        return;
    }
    let index = indices[at1(p.indices, i)];
    if holds(p.shard, index) {
        output[at2(p.output, i, p.column)] = source[at1(p.source, index)];
    } else if p.first != 0u {
        output[at2(p.output, i, p.column)] = 0u;
    }
}

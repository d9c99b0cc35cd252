{% include "crf/shard.wgsl" %}

struct Params {
    entries: Span,
    shard: Span,
    order: Window,
    owners: Window,
    corner_vertices: Window,
    entry_pixels: Window,
    unbroken: Window,
    len: u32,
    corners: u32,
    pixels: u32,
}

// The corner and the vertex of each sorted entry.
@group(0) @binding(0) var<storage, read> order: array<u32>;
@group(0) @binding(1) var<storage, read> owners: array<u32>;
@group(0) @binding(2) var<storage, read_write> corner_vertices: array<u32>;
@group(0) @binding(3) var<storage, read_write> entry_pixels: array<u32>;
@group(0) @binding(4) var<storage, read_write> unbroken: array<u32>;

const RUN = {{ run }}u;

// One invocation links one entry's pixel and vertex to each other. The first of a run also notes
// whether one vertex has all of the run.
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = p.entries.start + id.x;
    if i >= p.entries.end {
        return;
    }
    let corner = order[at1(p.order, i)];
    let vertex = owners[at1(p.owners, i)];
    if holds(p.shard, corner) {
        corner_vertices[at1(p.corner_vertices, corner)] = vertex;
    }
    // Padding has no weight, so any pixel serves.
    entry_pixels[at2(p.entry_pixels, i, 0u)] = corner / p.corners % p.pixels;
    if i % RUN == 0u {
        let last = min(i + RUN, p.len) - 1u;
        unbroken[at1(p.unbroken, i / RUN)] = u32(owners[at1(p.owners, last)] == vertex);
    }
}

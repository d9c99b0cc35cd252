{% include "crf/shard.wgsl" %}

struct Params {
    entries: Span,
    shard: Span,
    owners: Window,
    starts: Window,
    len: u32,
}

// The vertex of each sorted entry.
@group(0) @binding(0) var<storage, read> owners: array<u32>;
@group(0) @binding(1) var<storage, read_write> starts: array<u32>;

fn set_start(vertex: u32, entry: u32) {
    if holds(p.shard, vertex) {
        starts[at1(p.starts, vertex)] = entry;
    }
}

// One invocation records where the next vertex starts, if its entry is the last of one.
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = p.entries.start + id.x;
    if i >= p.entries.end {
        return;
    }
    if i == 0u {
        set_start(0u, 0u);
    }
    let next = min(i + 1u, p.len - 1u);
    let vertex = owners[at1(p.owners, i)];
    if (next == i) | (owners[at1(p.owners, next)] != vertex) {
        set_start(vertex + 1u, i + 1u);
    }
}

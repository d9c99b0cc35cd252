struct Params {
    entries: Span,
    keys: Window,
    ends: Window,
    len: u32,
    word: u32,
}

// One word of each key, in sorted order.
@group(0) @binding(0) var<storage, read> keys: array<u32>;
@group(0) @binding(1) var<storage, read_write> ends: array<u32>;

// One invocation marks one entry if it is the last of its vertex, as far as this word tells.
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = p.entries.start + id.x;
    if i >= p.entries.end {
        return;
    }
    let next = min(i + 1u, p.len - 1u);
    let is_end = (next == i) | (keys[at1(p.keys, i)] != keys[at1(p.keys, next)]);
    if is_end | (p.word == 0u) {
        ends[at1(p.ends, i)] = u32(is_end);
    }
}

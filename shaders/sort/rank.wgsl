struct Params {
    elements: Span,
    keys: Window,
    sorted_keys: Window,
    sorted_order: Window,
    len: u32,
}

@group(0) @binding(0) var<storage, read> keys: array<u32>;
@group(0) @binding(1) var<storage, read_write> sorted_keys: array<u32>;
@group(0) @binding(2) var<storage, read_write> sorted_order: array<u32>;

// One invocation places one key, by counting those that come before it.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = p.elements.start + id.x;
    if i >= p.elements.end {
        return;
    }
    let key = keys[at1(p.keys, i)];
    var place = 0u;
    for (var j = 0u; j < p.len; j++) {
        let other = keys[at1(p.keys, j)];
        place += u32((other < key) | ((other == key) & (j < i)));
    }
    sorted_keys[at1(p.sorted_keys, place)] = key;
    sorted_order[at1(p.sorted_order, place)] = i;
}

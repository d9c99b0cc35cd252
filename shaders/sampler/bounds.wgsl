{% include "sampler/block.wgsl" %}

struct Params {
    images: Span,
    groups: Span,
    entries: Span,
    cells: Span,
    block: Block,
    keys: Window,
    bounds: Window,
}

@group(0) @binding(0) var<storage, read> keys: array<u32>;
// Where the entries of each anchor start and end. They are zeros at first.
@group(0) @binding(1) var<storage, read_write> bounds: array<u32>;

// One invocation records its entry, if that is the first or the last of one of this launch's anchors.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let entry = take_from(&index, p.entries);
    let group = take_from(&index, p.groups);
    if index >= len(p.images) {
        return;
    }
    let image = p.images.start + index;
    let row = at3(p.keys, image, group, 0u);
    let key = keys[row + entry];
    let anchor = key - first_key(image, group);
    if anchor - p.cells.start >= len(p.cells) {
        return;
    }
    let at = at3(p.bounds, image, group, 2u * anchor);
    let last = p.block.entries - 1u;
    if (entry == 0u) | (keys[row + max(entry, 1u) - 1u] != key) {
        bounds[at] = entry;
    }
    if (entry == last) | (keys[row + min(entry + 1u, last)] != key) {
        bounds[at + 1u] = entry + 1u;
    }
}

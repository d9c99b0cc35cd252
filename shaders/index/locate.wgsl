struct Params {
    items: Span,
    indices: Window,
    rows: Window,
    // The size and the stride of each axis that an index picks from, and then of each that the
    // item's own number runs through, fastest first.
    picked: array<vec4<u32>, 8>,
    counted: array<vec4<u32>, 8>,
    picked_axes: u32,
    counted_axes: u32,
    from_the_end: u32,
}

@group(0) @binding(0) var<storage, read> indices: array<i32>;
@group(0) @binding(1) var<storage, read_write> rows: array<u32>;

// One invocation checks one item's indices, and turns them into the number of a row.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let item = p.items.start + id.x;
    if item >= p.items.end {
        return;
    }
    var row = 0u;
    var rest = item;
    for (var axis = 0u; axis < p.counted_axes; axis++) {
        let counted = p.counted[axis];
        row += take(&rest, counted.x) * counted.y;
    }
    for (var axis = 0u; axis < p.picked_axes; axis++) {
        let picked = p.picked[axis];
        let index = indices[at2(p.indices, item, axis)];
        let position = bitcast<u32>(index) + select(0u, picked.x * p.from_the_end, index < 0);
        if position < picked.x {
            row += position * picked.y;
        } else {
            // No axis is empty, so this is never 0.
            atomicMax(&status[axis], bitcast<u32>(index));
        }
    }
    rows[at1(p.rows, item)] = row;
}

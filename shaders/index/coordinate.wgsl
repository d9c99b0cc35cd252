struct Params {
    items: Span,
    axes: Span,
    positions: Window,
    coordinates: Window,
    // The size and the stride of each axis.
    table: array<vec4<u32>, 8>,
}

@group(0) @binding(0) var<storage, read> positions: array<u32>;
@group(0) @binding(1) var<storage, read_write> coordinates: array<u32>;

// One invocation turns one position in a flat array into its coordinates.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let item = p.items.start + id.x;
    if item >= p.items.end {
        return;
    }
    let position = positions[at1(p.positions, item)];
    for (var axis = p.axes.start; axis < p.axes.end; axis++) {
        let entry = p.table[axis];
        coordinates[at2(p.coordinates, axis, item)] = position / entry.y % entry.x;
    }
}

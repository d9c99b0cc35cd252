{% include "detection/boxes.wgsl" %}

struct Params {
    rows: Span,
    columns: Span,
    kinds: Span,
    cell: Window,
    output: Window,
    format: Format,
    // Along x, and along y.
    stride: vec2<f32>,
}

// The anchors of the first cell.
@group(0) @binding(0) var<storage, read> cell: array<f32>;
@group(0) @binding(1) var<storage, read_write> output: array<u32>;

// One invocation moves one anchor to one cell.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let kind = take_from(&index, p.kinds);
    let column = take_from(&index, p.columns);
    if index >= len(p.rows) {
        return;
    }
    let row = p.rows.start + index;
    let source = at2(p.cell, kind, 0u);
    let first = {{ load("cell", "source") }};
    let shift = p.stride * vec2(f32(column), f32(row));
    let box = Row(first.lead + vec4(shift, select(shift, vec2(0.0), is_rotated())), first.angle);
    let place = at4(p.output, row, column, kind, 0u);
    {{ store("output", "place", "box", "true") }}
}

struct Params {
    rows: Span,
    columns: Span,
    matrix: Window,
    output: Window,
    transposes: u32,
    labels: u32,
}

@group(0) @binding(0) var<storage, read> matrix: array<f32>;
@group(0) @binding(1) var<storage, read_write> output: array<f32>;

// One invocation writes one element of minus a matrix or its transpose, or zero as padding.
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let column = take_from(&index, p.columns);
    if index >= len(p.rows) {
        return;
    }
    let row = p.rows.start + index;
    var value = 0.0;
    if max(row, column) < p.labels {
        let place = select(vec2(row, column), vec2(column, row), p.transposes != 0u);
        value = -matrix[at2(p.matrix, place.x, place.y)];
    }
    output[at2(p.output, row, column)] = value;
}

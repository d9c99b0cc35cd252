struct Params {
    rows: Span,
    columns: Span,
    parts: Span,
    sums: Window,
    output: Window,
    first: u32,
}

@group(0) @binding(0) var<storage, read> sums: array<f32>;
@group(0) @binding(1) var<storage, read_write> output: array<f32>;

// One invocation adds up the parts of one split sum, in a fixed order.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let column = take_from(&index, p.columns);
    let row = p.rows.start + index;
    if row >= p.rows.end {
        return;
    }

    var sum = 0.0;
    for (var part = p.parts.start; part < p.parts.end; part++) {
        sum += sums[at3(p.sums, part, row, column)];
    }
    if p.first == 0u {
        sum += output[at2(p.output, row, column)];
    }
    output[at2(p.output, row, column)] = sum;
}

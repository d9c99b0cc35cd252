struct Params {
    rows: Span,
    columns: Span,
    terms: Span,
    left: Window,
    right: Window,
    output: Window,
    transposes: vec2<u32>,
    first: u32,
}

@group(0) @binding(0) var<storage, read> left: array<f32>;
@group(0) @binding(1) var<storage, read> right: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<f32>;

fn element(window: Window, is_transposed: u32, row: u32, column: u32) -> u32 {
    return select(at2(window, row, column), at2(window, column, row), is_transposed != 0u);
}

// One invocation computes one element of the product of two matrices.
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let column = take_from(&index, p.columns);
    if index >= len(p.rows) {
        return;
    }
    let row = p.rows.start + index;
    var sum = 0.0;
    if p.first == 0u {
        sum = output[at2(p.output, row, column)];
    }
    for (var k = p.terms.start; k < p.terms.end; k++) {
        let a = left[element(p.left, p.transposes.x, row, k)];
        sum += a * right[element(p.right, p.transposes.y, k, column)];
    }
    output[at2(p.output, row, column)] = sum;
}

struct Params {
    d0: Span,
    d1: Span,
    d2: Span,
    rows: Span,
    columns: Span,
    source: Window,
    destination: Window,
}

@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> destination: array<u32>;

const ROWS = 8u;

// One invocation copies one column of up to ROWS rows of a five-dimensional box.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let x = take_from(&index, p.columns);
    let top = p.rows.start + ROWS * take(&index, div_ceil(len(p.rows), ROWS));
    let c = take_from(&index, p.d2);
    let b = take_from(&index, p.d1);
    let a = take_from(&index, p.d0);
    if index != 0u {
        return;
    }
    for (var y = top; y < min(top + ROWS, p.rows.end); y++) {
        destination[at5(p.destination, a, b, c, y, x)] = source[at5(p.source, a, b, c, y, x)];
    }
}

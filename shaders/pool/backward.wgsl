{% include "pool/window.wgsl" %}

struct Params {
    planes: Span,
    rows: Span,
    columns: Span,
    // Windows, counted back from the last that starts at or before a cell. Along a dilated axis they
    // are the taps that the cell may be.
    row_candidates: Span,
    column_candidates: Span,
    grad_output: Window,
    indices: Window,
    grad_input: Window,
    size: vec2<u32>,
    pooled: vec2<u32>,
    kernel: vec2<u32>,
    stride: vec2<u32>,
    dilation: vec2<u32>,
    before: vec2<u32>,
    counted_start: vec2<u32>,
    counted_end: vec2<u32>,
    first: u32,
}

@group(0) @binding(0) var<storage, read> grad_output: array<f32>;
@group(0) @binding(1) var<storage, read> indices: array<u32>;
@group(0) @binding(2) var<storage, read_write> grad_input: array<f32>;

// One invocation gathers the gradient of one input cell from the windows that hold it.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let x = take_from(&index, p.columns);
    let y = take_from(&index, p.rows);
    if index >= len(p.planes) {
        return;
    }
    let plane = p.planes.start + index;
    let padded = vec2(y, x) + p.before;
    let latest = min(padded / p.stride, p.pooled - 1u);
    let is_dilated = dilation() > vec2(1u);
    let count = select(latest + 1u, padded / dilation() + 1u, is_dilated);
    let end = min(vec2(p.row_candidates.end, p.column_candidates.end), count);

    var sum = 0.0;
    for (var i = p.row_candidates.start; i < end.x; i++) {
        var row_sum = 0.0;
        for (var j = p.column_candidates.start; j < end.y; j++) {
{% if dilated %}
            let corner = select((latest - vec2(i, j)) * p.stride, padded - vec2(i, j) * p.dilation, is_dilated);
            let window = corner / p.stride;
            if any((window * p.stride != corner) | (window >= p.pooled)) {
                continue;
            }
{% else %}
            let window = latest - vec2(i, j);
{% endif %}
{% if function == "average" %}
            if all(is_dilated | (padded < window * p.stride + p.kernel)) {
                let gradient = grad_output[at3(p.grad_output, plane, window.x, window.y)];
                row_sum += gradient / divisor(window);
            }
{% elif function == "max" %}
            if indices[at3(p.indices, plane, window.x, window.y)] == y * p.size.y + x {
                row_sum += grad_output[at3(p.grad_output, plane, window.x, window.y)];
            }
{% endif %}
        }
        sum += row_sum;
    }
    let at = at3(p.grad_input, plane, y, x);
    if p.first == 0u {
        sum += grad_input[at];
    }
    grad_input[at] = sum;
}

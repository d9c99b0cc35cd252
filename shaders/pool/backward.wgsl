{% include "pool/window.wgsl" %}

struct Params {
    planes: Span,
    rows: Span,
    columns: Span,
    // Windows, counted back from the last that starts at or before a cell.
    rows_back: Span,
    columns_back: Span,
    grad_output: Window,
    winners: Window,
    grad_input: Window,
    size: vec2<u32>,
    pooled: vec2<u32>,
    kernel: vec2<u32>,
    stride: vec2<u32>,
    before: vec2<u32>,
    counted_start: vec2<u32>,
    counted_end: vec2<u32>,
    first: u32,
}

@group(0) @binding(0) var<storage, read> grad_output: array<f32>;
@group(0) @binding(1) var<storage, read> winners: array<u32>;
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
    let end = min(vec2(p.rows_back.end, p.columns_back.end), latest + 1u);

    var sum = 0.0;
    for (var i = p.rows_back.start; i < end.x; i++) {
        var row_sum = 0.0;
        for (var j = p.columns_back.start; j < end.y; j++) {
            let window = latest - vec2(i, j);
{% if average %}
            if all(padded < window * p.stride + p.kernel) {
                let gradient = grad_output[at3(p.grad_output, plane, window.x, window.y)];
                row_sum += gradient / divisor(window);
            }
{% else %}
            if winners[at3(p.winners, plane, window.x, window.y)] == y * p.size.y + x {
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

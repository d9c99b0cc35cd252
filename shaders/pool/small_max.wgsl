{% include "shared/order.wgsl" %}

struct Params {
    planes: Span,
    rows: Span,
    columns: Span,
    input: Window,
    output: Window,
    size: vec2<u32>,
    before: vec2<u32>,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read_write> output: array<u32>;

const KERNEL = {{ kernel }}u;
const STRIDE = {{ stride }}u;
const STRIP = {{ strip }}u;

// The cell nearest to a padded coordinate. Reading an edge twice does not change a maximum, so
// padding needs no test.
fn nearest(padded: u32, before: u32, size: u32) -> u32 {
    return min(max(padded, before) - before, size - 1u);
}

// One invocation computes STRIP outputs of one column, and reads the rows that they share once.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let column = take_from(&index, p.columns);
    let top = p.rows.start + STRIP * take(&index, div_ceil(len(p.rows), STRIP));
    if index >= len(p.planes) {
        return;
    }
    let plane = p.planes.start + index;
    let lowest = (p.rows.end - 1u) * STRIDE + KERNEL - 1u;
{% for j in range(kernel) %}
    let x{{ j }} = nearest(column * STRIDE + {{ j }}u, p.before.y, p.size.y);
{% endfor %}

{% for i in range((strip - 1) * stride + kernel) %}
    let y{{ i }} = nearest(min(top * STRIDE + {{ i }}u, lowest), p.before.x, p.size.x);
    var row{{ i }} = BELOW_ALL;
{% for j in range(kernel) %}
    row{{ i }} = max(row{{ i }}, order_of(input[at3(p.input, plane, y{{ i }}, x{{ j }})]));
{% endfor %}
{% endfor %}

{% for r in range(strip) %}
    if top + {{ r }}u < p.rows.end {
        var best = BELOW_ALL;
{% for i in range(kernel) %}
        best = max(best, row{{ r * stride + i }});
{% endfor %}
        output[at3(p.output, plane, top + {{ r }}u, column)] = bits_of(best);
    }
{% endfor %}
}

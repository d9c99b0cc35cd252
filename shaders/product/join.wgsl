{% include "product/epilogue.wgsl" %}

struct Params {
    outer: Span,
    inner: Span,
    rows: Span,
    columns: Span,
    parts: Span,
    sums: Window,
{% for name in ["bias", "gain", "residual", "output"] %}
    {{ name }}: Window,
    {{ name }}_stack: Stack,
{% endfor %}
    scale: f32,
    activation: u32,
    first: u32,
    last: u32,
}

@group(0) @binding(0) var<storage, read> sums: array<f32>;

// One invocation adds up the parts of four split sums of one row, in a fixed order.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let quarter = div_ceil(len(p.columns), 4u);
    let columns = p.columns.start + take(&index, quarter) + vec4(0u, 1u, 2u, 3u) * quarter;
    let row = take_from(&index, p.rows);
    let inner = take_from(&index, p.inner);
    let outer = take_from(&index, p.outer);
    if index != 0u {
        return;
    }

    var total = vec4(0.0);
    for (var part = p.parts.start; part < p.parts.end; part++) {
        let at = at5(p.sums, part, outer, inner, row, 0u) + min(columns, vec4(p.columns.end - 1u));
        total += vec4(sums[at.x], sums[at.y], sums[at.z], sums[at.w]);
    }
    finish(epilogue_of(0u, vec2(outer, inner)), row, columns, total);
}

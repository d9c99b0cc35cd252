// What the product's kernels share. Each computes
//
//     output[row, column] = sum over k of a[row, k] * b[column, k]
//
// for each matrix of the batch. A long sum is split into parts of `part_depth` terms, and `depth`
// counts within each of them.

{% include "product/epilogue.wgsl" %}

struct Params {
    parts: Span,
    outer: Span,
    inner: Span,
    rows: Span,
    columns: Span,
    depth: Span,
{% for name in ["a", "b", "bias", "gain", "residual", "output"] %}
    {{ name }}: Window,
    {{ name }}_stack: Stack,
{% endfor %}
    part_depth: u32,
    whole_depth: u32,
    scale: f32,
    activation: u32,
    first: u32,
    last: u32,
}

{% set Word = "u64" if words is defined and words == 2 else "f32" %}
@group(0) @binding(0) var<storage, read> a: array<{{ Word }}>;
@group(0) @binding(1) var<storage, read> b: array<{{ Word }}>;

// What one workgroup computes.
struct Task {
    a: Matrix,
    b: Matrix,
    batch: vec2<u32>,
    part: u32,
    row: u32,
    column: u32,
    // Its first term, and how many it has.
    start: u32,
    depth: u32,
}

fn task_of(workgroup: vec3<u32>, rows: u32, columns: u32) -> Task {
    var index = workgroup.z;
    let inner = take_from(&index, p.inner);
    let batch = vec2(take_from(&index, p.outer), inner);
    let part = p.parts.start + index;
    let terms = min(part * p.part_depth + vec2(p.depth.start, p.depth.end), vec2(p.whole_depth));
    return Task(
        matrix_of(p.a, p.a_stack, batch),
        matrix_of(p.b, p.b_stack, batch),
        batch,
        part,
        p.rows.start + workgroup.y * rows,
        p.columns.start + workgroup.x * columns,
        terms.x,
        terms.y - terms.x,
    );
}

{% include "detection/cut.wgsl" %}
{% include "detection/boxes.wgsl" %}

struct Params {
    rows: Span,
    input: Window,
    output: Window,
    format: Format,
    image: vec2<f32>,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read_write> output: array<u32>;

// One invocation clips one box.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = p.rows.start + id.x;
    if row >= p.rows.end {
        return;
    }
    let at = vec2(at2(p.input, row, 0u), at2(p.output, row, 0u));
    let whole = {{ load("input", "at.x") }};
    let box = cut_to(whole, p.image);
    let is_valid = is_finite_row(whole) & is_finite_row(box);
    {{ store("output", "at.y", "box", "is_valid") }}
}

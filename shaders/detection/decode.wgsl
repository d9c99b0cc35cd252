{% include "detection/coder.wgsl" %}
{% include "detection/boxes.wgsl" %}

struct Params {
    rows: Span,
    input: Window,
    references: Window,
    output: Window,
    format: Format,
    coder: Coder,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> references: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<u32>;

// One invocation decodes one box.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = p.rows.start + id.x;
    if row >= p.rows.end {
        return;
    }
    let at = vec3(at2(p.input, row, 0u), at2(p.references, row, 0u), at2(p.output, row, 0u));
    let deltas = {{ load("input", "at.x") }};
    let reference = {{ load("references", "at.y") }};
    let box = decoded(deltas, reference);
    let is_valid = is_finite_row(deltas) & is_finite_row(reference) & is_finite_row(box);
    {{ store("output", "at.z", "box", "is_valid") }}
}

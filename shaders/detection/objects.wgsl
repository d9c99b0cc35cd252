{% include "detection/boxes.wgsl" %}
{% include "detection/shape.wgsl" %}

struct Params {
    rows: Span,
    truth: Window,
    objects: Window,
    records: Window,
    format: Format,
    // 1 if each row starts with its image.
    are_rois: u32,
}

@group(0) @binding(0) var<storage, read> truth: array<f32>;
@group(0) @binding(1) var<storage, read_write> objects: array<Object>;
@group(0) @binding(2) var<storage, read_write> records: array<u32>;

// One invocation readies one true box for matching.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = p.rows.start + id.x;
    if row >= p.rows.end {
        return;
    }
    let at = at2(p.truth, row, p.are_rois);
    let image = select(0u, u32(truth[at - p.are_rois]), p.are_rois != 0u);
    objects[at1(p.objects, row)] = Object(shape_of({{ load("truth", "at") }}), image);
    records[at1(p.records, row)] = 0u;
}

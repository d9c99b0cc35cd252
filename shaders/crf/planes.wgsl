{% include "crf/quad.wgsl" %}

struct Params {
    images: Span,
    cells: Span,
    quads: Span,
    planes: Window,
    field: Window,
    labels: u32,
    takes_logarithm: u32,
}

@group(0) @binding(0) var<storage, {{ "read" if packs else "read_write" }}> planes: array<f32>;
@group(0) @binding(1) var<storage, {{ "read_write" if packs else "read" }}> field: array<vec4<f32>>;

// The least probability: one of zero could never be overruled.
const FLOOR = 1e-5;

// One invocation moves one pixel's labels between the planes of a tensor and a field.
@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let cell = take_from(&index, p.cells);
    if index >= len(p.images) {
        return;
    }
    let n = p.images.start + index;
    for (var quad = p.quads.start; quad < p.quads.end; quad++) {
{% if packs %}
        let labels = min(labels_in(quad), vec4(p.labels - 1u));
        var values = vec4(
{% for lane in range(4) %}
            planes[at3(p.planes, n, labels[{{ lane }}], cell)],
{% endfor %}
        );
        if p.takes_logarithm != 0u {
            values = log(max(values, vec4(FLOOR)));
        }
        field[at3(p.field, n, cell, quad)] = select(vec4(0.0), values, is_label(quad));
{% else %}
        let values = field[at3(p.field, n, cell, quad)];
{% for lane in range(4) %}
        if is_label(quad)[{{ lane }}] {
            planes[at3(p.planes, n, labels_in(quad)[{{ lane }}], cell)] = values[{{ lane }}];
        }
{% endfor %}
{% endif %}
    }
}

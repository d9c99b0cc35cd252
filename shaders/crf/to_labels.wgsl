{% include "crf/quad.wgsl" %}

struct Params {
    pixels: Span,
    field: Window,
    map: Window,
    labels: u32,
}

@group(0) @binding(0) var<storage, read> field: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read_write> map: array<u32>;

// One invocation finds one pixel's most probable label. Of equal ones, the lowest wins.
@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let pixel = p.pixels.start + id.x;
    if pixel >= p.pixels.end {
        return;
    }
    var best = 0u;
    var largest = 0.0;
    for (var quad = 0u; quad < div_ceil(p.labels, 4u); quad++) {
        let values = field[at2(p.field, pixel, quad)];
{% for lane in range(4) %}
        best = select(best, labels_in(quad)[{{ lane }}], values[{{ lane }}] > largest);
        largest = max(largest, values[{{ lane }}]);
{% endfor %}
    }
    map[at1(p.map, pixel)] = best;
}

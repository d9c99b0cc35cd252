{% include "crf/quad.wgsl" %}

struct Params {
    pixels: Span,
    map: Window,
    field: Window,
    labels: u32,
    has_unknown: u32,
    unknown: u32,
    // How far a pixel's own logit lies above the others.
    margin: f32,
}

@group(0) @binding(0) var<storage, read> map: array<u32>;
@group(0) @binding(1) var<storage, read_write> field: array<vec4<f32>>;

// One invocation writes one pixel's logits. Status word 0 gets the complement of the first pixel
// whose label is out of range.
@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let pixel = p.pixels.start + id.x;
    if pixel >= p.pixels.end {
        return;
    }
    let label = map[at1(p.map, pixel)];
    let is_known = (p.has_unknown == 0u) | (label != p.unknown);
    if is_known & (label >= p.labels) {
        atomicMax(&status[0], ~pixel);
    }
    let margin = select(0.0, p.margin, is_known);
    for (var quad = 0u; quad < div_ceil(p.labels, 4u); quad++) {
        field[at2(p.field, pixel, quad)] = margin * vec4<f32>(labels_in(quad) == vec4(label));
    }
}

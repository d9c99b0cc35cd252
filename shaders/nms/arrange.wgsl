{% include "shared/order.wgsl" %}
{% include "nms/candidate.wgsl" %}
{% include "nms/hull.wgsl" %}
{% if rotated %}
{% include "shared/power.wgsl" %}
{% include "rotated/iou.wgsl" %}
{% include "rotated/gaussian.wgsl" %}
{% endif %}

struct Params {
    places: Span,
    rows: Span,
    keys: Window,
    order: Window,
    boxes: Window,
    classes: Window,
    candidates: Window,
    alive: Window,
    has_classes: u32,
{% if rotated %}
    angles: u32,
    gaussian: u32,
    // Boxes can conflict only where their hulls meet, once grown by this factor.
    growth: f32,
{% endif %}
}

@group(0) @binding(0) var<storage, read> keys: array<u32>;
@group(0) @binding(1) var<storage, read> order: array<u32>;
@group(0) @binding(2) var<storage, read> boxes: array<u32>;
@group(0) @binding(3) var<storage, read> classes: array<i32>;
@group(0) @binding(4) var<storage, read_write> candidates: array<Candidate>;
@group(0) @binding(5) var<storage, read_write> alive: array<u32>;

{% if rotated %}
// Finite for any bits.
fn log2_of(side: f32) -> f32 {
    return f32(exponent_of(side)) + log2(bitcast<f32>((normal_bits(side) & 0x7fffffu) | 0x3f800000u));
}

fn rotated_hull(shape: Rotated) -> vec4<i32> {
    const EVERYWHERE = vec4(-1, -1, 1, 1) * i32(INFINITY_BITS);
    if shape.extent.x < 0.0 {
        return -EVERYWHERE;
    }
    if p.gaussian != 0u && is_speck(shape) {
        return EVERYWHERE;
    }
    return hull_around(shape.centre, p.growth * shape.extent);
}
{% endif %}

// One invocation fetches the box for one place in the sorted order, if it is in this launch's rows.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let place = p.places.start + id.x;
    if place >= p.places.end {
        return;
    }
    let row = order[at1(p.order, place)];
    if row - p.rows.start >= len(p.rows) {
        return;
    }
    var category = 0;
    if p.has_classes != 0u {
        category = classes[at1(p.classes, row)];
    }
    let at = at2(p.boxes, row, 0u);
    let bits = vec4(boxes[at], boxes[at + 1u], boxes[at + 2u], boxes[at + 3u]);
{% if rotated %}
    let values = bitcast<vec4<f32>>(bits);
    let shape = rotated_box(values.xy, values.zw, bitcast<f32>(boxes[at + 4u]), p.angles);
    candidates[at1(p.candidates, place)] = Candidate(
        rotated_hull(shape), category, row, place, log2_of(shape.sides.x) + log2_of(shape.sides.y),
        shape.centre, shape.sides, shape.turn, shape.extent,
    );
{% else %}
    candidates[at1(p.candidates, place)] = Candidate(hull_of(bits), category, row, place);
{% endif %}
    alive[at1(p.alive, place)] = u32(keys[at1(p.keys, place)] != DROPPED);
}

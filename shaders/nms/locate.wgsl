{% include "shared/order.wgsl" %}
{% include "nms/candidate.wgsl" %}

struct Params {
    places: Span,
    candidates: Window,
    keys: Window,
}

@group(0) @binding(0) var<storage, read> candidates: array<Candidate>;
@group(0) @binding(1) var<storage, read_write> keys: array<u32>;

// The leading 16 bits of the middle of a side, with a zero after each. Those of a float need no
// knowledge of the scene's size.
fn spread_middle(start: i32, end: i32) -> u32 {
    let middle = 0.5 * bitcast<f32>(bits_of(start)) + 0.5 * bitcast<f32>(bits_of(end));
    var bits = (bitcast<u32>(order_of(bitcast<u32>(middle))) ^ 0x80000000u) >> 16u;
    bits = (bits | (bits << 8u)) & 0x00ff00ffu;
    bits = (bits | (bits << 4u)) & 0x0f0f0f0fu;
    bits = (bits | (bits << 2u)) & 0x33333333u;
    return (bits | (bits << 1u)) & 0x55555555u;
}

// One invocation finds where one box's centre lies along a Morton curve.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let place = p.places.start + id.x;
    if place < p.places.end {
        let hull = candidates[at1(p.candidates, place)].hull;
        let key = spread_middle(hull.x, hull.z) | (spread_middle(hull.y, hull.w) << 1u);
        keys[at1(p.keys, place)] = key;
    }
}

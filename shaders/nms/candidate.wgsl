// A box as NMS holds it.

struct Candidate {
    // The `order_of` x1, y1, x2 and y2. For a rotated box, of an upright one around it.
    hull: vec4<i32>,
    category: i32,
    // Its row in the input, and its place in falling order of score.
    index: u32,
    place: u32,
{% if rotated %}
    // log2 of its area.
    size: f32,
    // The members of a `Rotated`.
    centre: vec2<f32>,
    sides: vec2<f32>,
    turn: vec2<u32>,
    extent: vec2<f32>,
{% endif %}
}

// The sort key of a box that is dropped.
const DROPPED = 0xffffffffu;

fn meets(reach: vec4<i32>, hull: vec4<i32>) -> bool {
    return (reach.x < hull.z) & (reach.y < hull.w) & (hull.x < reach.z) & (hull.y < reach.w);
}


{% include "shared/order.wgsl" %}
{% include "nms/candidate.wgsl" %}

struct Params {
    rows: Span,
    boxes: Window,
    scores: Window,
    keys: Window,
}

@group(0) @binding(0) var<storage, read> boxes: array<u32>;
@group(0) @binding(1) var<storage, read> scores: array<u32>;
@group(0) @binding(2) var<storage, read_write> keys: array<u32>;

// One invocation makes one box's sort key, which rises as the score falls.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = p.rows.start + id.x;
    if row >= p.rows.end {
        return;
    }
    let score = order_of(scores[at1(p.scores, row)]);
    var valid = score != i32(NAN_BITS);
{% for column in range(5 if rotated else 4) %}
    valid &= (boxes[at2(p.boxes, row, {{ column }}u)] & INFINITY_BITS) != INFINITY_BITS;
{% endfor %}
    keys[at1(p.keys, row)] = select(DROPPED, INFINITY_BITS - bitcast<u32>(score), valid);
}

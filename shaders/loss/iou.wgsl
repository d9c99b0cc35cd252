{% include "shared/order.wgsl" %}
{% include "elementwise/trigonometry.wgsl" %}

struct Params {
    rows: Span,
    boxes: Window,
    others: Window,
{% if backward %}
    gradient: Window,
{% endif %}
    output: Window,
    epsilon: f32,
    // Which penalties are added to 1 - IoU.
    has_hull: u32,
    has_distance: u32,
    has_aspect: u32,
}

@group(0) @binding(0) var<storage, read> boxes: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read> others: array<vec4<f32>>;
{% if backward %}
@group(0) @binding(2) var<storage, read> gradient: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4<u32>>;
{% else %}
@group(0) @binding(2) var<storage, read_write> output: array<u32>;
{% endif %}

const HALF_PI = 1.5707964;
// Keeps the quotient of any side and any divisor finite.
const LEAST_EPSILON = 1e-18;

// A side that is inverted has no length.
fn ordered(box: vec4<f32>) -> vec4<f32> {
    return vec4(box.xy, max(box.xy, box.zw));
}

fn sides_of(box: vec4<f32>) -> vec2<f32> {
    // Regrouped with what follows, small sides would be lost beside large coordinates.
    return vec2(opaque(box.z - box.x, p.boxes.zero), opaque(box.w - box.y, p.boxes.zero));
}

// The slopes in a box's corners, from those in its sides.
fn by_corners(slopes: vec2<f32>) -> vec4<f32> {
    return vec4(-slopes, slopes);
}

// atan(width / height) of two boxes, which is 0 for a point.
fn aspects_of(widths: vec2<f32>, heights: vec2<f32>) -> vec2<f32> {
    let ratios = min(widths, heights) / max(max(widths, heights), vec2(1e-30));
    let angles = arc_tangent(ratios.xyxy).xy;
    return select(angles, HALF_PI - angles, widths > heights);
}

// One invocation computes the loss of one pair, or its gradient in `boxes`. Every loss is symmetric,
// so that of `others` is the same with the two swapped. Each `d_` is a slope in the box's corners.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = p.rows.start + id.x;
    if row >= p.rows.end {
        return;
    }
    let given = boxes[at1(p.boxes, row)];
    let given_other = others[at1(p.others, row)];
    let sizes = max(bitcast<vec4<u32>>(given) & vec4(0x7fffffffu), bitcast<vec4<u32>>(given_other) & vec4(0x7fffffffu));
    let largest = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
    let is_valid = largest < INFINITY_BITS;
    // A power of two brings the coordinates below 2^31, so that no area overflows.
    let scale = bitcast<f32>((127u + 157u - max(largest >> 23u, 157u)) << 23u);
    let epsilon = max(p.epsilon * scale * scale, LEAST_EPSILON);
    let box = ordered(given * scale);
    let other = ordered(given_other * scale);
    let sides = sides_of(box);
    let other_sides = sides_of(other);
    // 1 where the box's edge is the inner one of the two, and a half where they tie.
    let inner = 0.5 + 0.5 * sign(box - other) * vec4(1.0, 1.0, -1.0, -1.0);

    let common_sides = sides_of(vec4(max(box.xy, other.xy), min(box.zw, other.zw)));
    let overlap_sides = select(vec2(0.0), common_sides, all(common_sides > vec2(0.0)));
    let overlap = overlap_sides.x * overlap_sides.y;
    let d_overlap = by_corners(overlap_sides.yx) * inner;
    let joint = opaque(sides.x * sides.y + other_sides.x * other_sides.y - overlap, p.boxes.zero);
    let d_joint = by_corners(sides.yx) - d_overlap;
    let iou = min(overlap / (joint + epsilon), 1.0);
    var loss = 1.0 - iou;
    var d_loss = (iou * d_joint - d_overlap) / (joint + epsilon);

    let hull_sides = sides_of(vec4(min(box.xy, other.xy), max(box.zw, other.zw)));
    if p.has_hull != 0u {
        let hull = hull_sides.x * hull_sides.y;
        let d_hull = by_corners(hull_sides.yx) * (1.0 - inner);
        let penalty = max(hull - joint, 0.0) / (hull + epsilon);
        loss += penalty;
        d_loss += ((1.0 - penalty) * d_hull - d_joint) / (hull + epsilon);
    }
    if p.has_distance != 0u {
        let offset = 0.5 * (sides_of(vec4(other.xy, box.xy)) + sides_of(vec4(other.zw, box.zw)));
        let diagonal = dot(hull_sides, hull_sides) + epsilon;
        let d_diagonal = by_corners(2.0 * hull_sides) * (1.0 - inner);
        let penalty = dot(offset, offset) / diagonal;
        loss += penalty;
        d_loss += (offset.xyxy - penalty * d_diagonal) / diagonal;
    }
    if p.has_aspect != 0u {
        let aspects = aspects_of(vec2(sides.x, other_sides.x), vec2(sides.y, other_sides.y));
        let gap = (aspects.x - aspects.y) / HALF_PI;
        let d_gap = by_corners(vec2(sides.y, -sides.x)) / (HALF_PI * max(dot(sides, sides), LEAST_EPSILON));
        // The gradient takes this weight as a constant.
        let alpha = gap * gap / (opaque(1.0 - iou, p.boxes.zero) + gap * gap + max(p.epsilon, LEAST_EPSILON));
        loss += alpha * gap * gap;
        d_loss += alpha * 2.0 * gap * d_gap;
    }

{% if backward %}
    let moved = select(vec2(0.0), d_loss.zw, given.zw < given.xy);
    let upstream = gradient[at1(p.gradient, row)];
    let slopes = (d_loss + vec4(moved, -moved)) * scale * upstream;
    let bits = select(vec4(NAN_BITS), bitcast<vec4<u32>>(slopes), is_valid);
    output[at1(p.output, row)] = select(bits, vec4(0u), (bitcast<u32>(upstream) << 1u) == 0u);
{% else %}
    output[at1(p.output, row)] = select(NAN_BITS, bitcast<u32>(loss), is_valid);
{% endif %}
}

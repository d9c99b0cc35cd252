// The overlap of upright boxes. The kernels use only `criterion`, `reach` and `suppresses`.
//
// Overlap is above the threshold where intersection > ratio * whole. The whole is the smaller
// area or the sum of both, so nothing is divided or cancels.

{% include "shared/order.wgsl" %}
{% include "nms/candidate.wgsl" %}
{% include "nms/hull.wgsl" %}
{% include "nms/wide.wgsl" %}

{% set criterion %}
    wide_ratio: vec3<i32>,
    ratio: f32,
    inset: f32,
    over_smaller: u32,
{% endset %}

// Between the `order_of` 1e-9 and 1e9, f32 products of lengths are safe.
const SMALLEST = 0x30897060;
const LARGEST = 0x4e6e6b28;
// Far more than the relative error of such products.
const MARGIN = 1e-5;

fn corners_of(hull: vec4<i32>) -> vec4<f32> {
    let bits = vec4(bits_of(hull.x), bits_of(hull.y), bits_of(hull.z), bits_of(hull.w));
    return bitcast<vec4<f32>>(bits);
}

fn sides_of(hull: vec4<i32>) -> vec2<f32> {
    let corners = corners_of(hull);
    return corners.zw - corners.xy;
}

fn is_ordinary(hull: vec4<i32>) -> bool {
    let sides = bitcast<vec2<i32>>(sides_of(hull));
    return all(abs(hull) < vec4(LARGEST)) && all(sides > vec2(SMALLEST));
}

// What the hull of any box that suppresses this one, or that it suppresses, `meets`. An IoU above
// t needs more than t of each side covered, so the edges move in by that fraction, and may cross.
fn reach(candidate: Candidate) -> vec4<i32> {
    if p.inset == 0.0 || !is_ordinary(candidate.hull) {
        return candidate.hull;
    }
    let inset = p.inset * sides_of(candidate.hull);
    return rounded_outward(corners_of(candidate.hull) + vec4(inset, -inset));
}

fn wide_area(hull: vec4<i32>) -> Wide {
    return wide_multiply(wide_distance(hull.x, hull.z), wide_distance(hull.y, hull.w));
}

fn exceeds_exactly(intersection: vec4<i32>, a: vec4<i32>, b: vec4<i32>) -> bool {
    let first = wide_area(a);
    let second = wide_area(b);
    let swap = wide_greater(first, second);
    let small = wide_select(first, second, swap);
    let whole = wide_select(wide_add(wide_select(second, first, swap), small, 1), small, p.over_smaller != 0u);
    let ratio = Wide(p.wide_ratio.x, p.wide_ratio.y, p.wide_ratio.z);
    return ratio.high == 0 || wide_greater(wide_area(intersection), wide_multiply(ratio, whole));
}

// Whether two boxes overlap by more than the threshold. f32 decides all but the close calls.
fn suppresses(a: Candidate, b: Candidate) -> bool {
    let intersection = vec4(max(a.hull.xy, b.hull.xy), min(a.hull.zw, b.hull.zw));
    if any(intersection.xy >= intersection.zw) {
        return false;
    }
    if all(max(abs(a.hull), abs(b.hull)) < vec4(LARGEST)) && is_ordinary(intersection) {
        let sides = array(sides_of(intersection), sides_of(a.hull), sides_of(b.hull));
        let areas = vec3(sides[0].x * sides[0].y, sides[1].x * sides[1].y, sides[2].x * sides[2].y);
        let bar = p.ratio * select(areas.y + areas.z, min(areas.y, areas.z), p.over_smaller != 0u);
        if abs(areas.x - bar) > MARGIN * bar {
            return areas.x > bar;
        }
    }
    return exceeds_exactly(intersection, a.hull, b.hull);
}


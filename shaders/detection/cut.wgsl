// Cutting a finite box down to an image.

{% include "rotated/turn.wgsl" %}
{% include "detection/boxes.wgsl" %}

// Extents are the least x and y, and then the greatest.
const NO_EXTENTS = vec4(3e38, 3e38, -3e38, -3e38);

fn joined(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    return vec4(min(a.xy, b.xy), max(a.zw, b.zw));
}

// The fractions of the way from `start` along `way` between which a point is within `reach` of zero.
fn stretch_within(start: vec2<f32>, way: vec2<f32>, reach: vec2<f32>) -> vec2<f32> {
    let is_still = abs(way) < vec2(1e-30);
    let pace = select(way, vec2(1.0), is_still);
    let a = (-reach - start) / pace;
    let b = (reach - start) / pace;
    let enters = select(min(a, b), select(vec2(2.0), vec2(0.0), abs(start) <= reach), is_still);
    let leaves = select(max(a, b), vec2(1.0), is_still);
    return vec2(max(0.0, max(enters.x, enters.y)), min(1.0, min(leaves.x, leaves.y)));
}

fn extents_of(start: vec2<f32>, way: vec2<f32>, stretch: vec2<f32>) -> vec4<f32> {
    let a = start + stretch.x * way;
    let b = start + stretch.y * way;
    return select(NO_EXTENTS, vec4(min(a, b), max(a, b)), stretch.x <= stretch.y);
}

// What the box and the image share is bounded by the part of each one's edges that lies in the
// other. Those parts are measured along the box's sides.
fn cut_rotated(box: Row, image: vec2<f32>) -> Row {
    let direction = direction_of(turn_of(box.angle, p.format.angles));
    let half_box = half_sides_of(box);
    let half_image = 0.5 * image;
    let offset = box.lead.xy - half_image;
    // Where edges coincide, rounding must not put each outside the other.
    let slack = 5e-7 * (half_image.x + half_image.y + abs(offset.x) + abs(offset.y));

    var extents = NO_EXTENTS;
    var corner = vec2(1.0, 1.0);
    for (var edge = 0u; edge < 4u; edge++) {
        let next = vec2(-corner.y, corner.x);
        var start = corner * half_box;
        var way = (next - corner) * half_box;
        let in_image = stretch_within(
            offset + to_image_axes(start, direction),
            to_image_axes(way, direction),
            half_image + slack,
        );
        extents = joined(extents, extents_of(start, way, in_image));

        start = to_box_axes(corner * half_image - offset, direction);
        way = to_box_axes((next - corner) * half_image, direction);
        let in_box = stretch_within(start, way, half_box + slack);
        extents = joined(extents, extents_of(start, way, in_box));
        corner = next;
    }

    let low = max(extents.xy, -half_box);
    let high = min(extents.zw, half_box);
    if any(high <= low) {
        return Row(vec4(clamp(box.lead.xy, vec2(0.0), image), 0.0, 0.0), box.angle);
    }
    let centre = box.lead.xy + to_image_axes(0.5 * low + 0.5 * high, direction);
    return Row(vec4(centre, high - low), box.angle);
}

// `image` is the width and the height.
fn cut_to(box: Row, image: vec2<f32>) -> Row {
    if is_rotated() {
        return cut_rotated(box, image);
    }
    return Row(clamp(box.lead, vec4(0.0), image.xyxy), 0.0);
}


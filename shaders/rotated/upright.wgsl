// The IoU of upright boxes.

{% include "shared/power.wgsl" %}

// The lengths of two ranges and of their intersection, in a unit that suits them.
fn scaled_lengths(a: vec2<f32>, b: vec2<f32>) -> vec3<f32> {
    let exponents = vec4(exponent_of(a.x), exponent_of(a.y), exponent_of(b.x), exponent_of(b.y));
    let power = -max(max(exponents.x, exponents.y), max(exponents.z, exponents.w));
    let starts = vec2(times_power(a.x, power), times_power(b.x, power));
    let ends = vec2(times_power(a.y, power), times_power(b.y, power));
    return vec3(ends - starts, min(ends.x, ends.y) - max(starts.x, starts.y));
}

fn all_finite(values: vec4<f32>) -> bool {
    return all((bitcast<vec4<u32>>(values) & vec4(0x7f800000u)) != vec4(0x7f800000u));
}

// Of boxes x1, y1, x2, y2. It is 0 if either is empty, inverted or not finite.
fn upright_iou(a: vec4<f32>, b: vec4<f32>) -> f32 {
    let widths = scaled_lengths(a.xz, b.xz);
    let heights = scaled_lengths(a.yw, b.yw);
    let areas = widths * heights;
    // In this order, a fused multiply-add gives the same bits for (a, b) and (b, a).
    let either = max(areas.x, areas.y) + (min(areas.x, areas.y) - areas.z);
    let meet = all_finite(a) & all_finite(b) & (widths.z > 0.0) & (heights.z > 0.0) & (either > 1e-30);
    // Rounded, so that an overlap of exactly a half meets a threshold of a half.
    return select(0.0, min(rounded_quotient(areas.z, either, 0u), 1.0), meet);
}


// The Bhattacharyya distance of two rotated boxes, each taken as the Gaussian with its own mean and
// covariance. ProbIoU falls as it rises.

{% include "shared/wide.wgsl" %}
{% include "shared/power.wgsl" %}
{% include "rotated/turn.wgsl" %}
{% include "rotated/iou.wgsl" %}

// Where ultralytics adds it, in the boxes' own unit.
const GAUSSIAN_EPSILON = 1e-7;

// Whether a box is so small that the epsilon can bring distant ones near.
fn is_speck(shape: Rotated) -> bool {
    return shape.sides.x * shape.sides.y < 0.04;
}

// Each box is used in its own frame, so that all terms are positive and none cancel.
fn gaussian_distance(a: Rotated, b: Rotated) -> f32 {
    // Only boxes whose sides would overflow in the fourth power are scaled.
    let power = min(20 - exponent_of(max(a.sides.x, b.sides.x)), 0);
    let epsilon = max(times_power(GAUSSIAN_EPSILON, 4 * power), 1e-30);
    let sides = vec4(a.sides, b.sides) * times_power(1.0, power);
    let variances = sides * sides / 12.0;
    let offset = clamp(scaled_offset(a, b, power), vec2(-1e12), vec2(1e12));
    let offsets = vec4(in_frame(offset, direction_of(a.turn)), in_frame(offset, direction_of(b.turn)));
    let between = direction_of(wide_sub(b.turn, a.turn));

    let roots = sides.xz * sides.yw / 12.0;
    let crossed = vec2(dot(variances.xy, variances.wz), dot(variances.xy, variances.zw));
    let determinant = dot(roots, roots) + dot(crossed, between * between);
    let apart = min(dot(offsets * offsets, variances.yxwz), 1e3 * (determinant + epsilon));
    let unlike = determinant / max(4.0 * roots.x * roots.y + epsilon, 1e-30 * determinant);
    return max(0.25 * apart / (determinant + epsilon) + 0.5 * log(unlike + GAUSSIAN_EPSILON), GAUSSIAN_EPSILON);
}


// A `BoxCoder`. The kernel's `Params` has one as `coder`.

{% include "rotated/turn.wgsl" %}
{% include "detection/boxes.wgsl" %}

struct Coder {
    weights: vec4<f32>,
    angle_weight: f32,
    units_per_radian: f32,
    swap_sides: u32,
    own_axes: u32,
}

// ln(1000 / 16)
const LARGEST_GROWTH = 4.1351666;

// The direction along which dx is measured.
fn axis_of(reference: Row) -> vec2<f32> {
    if p.coder.own_axes != 0u {
        return direction_of(turn_of(reference.angle, p.format.angles));
    }
    return vec2(1.0, 0.0);
}

// For finite arguments.
fn decoded(deltas: Row, reference: Row) -> Row {
    let change = deltas.lead / p.coder.weights;
    let half_sides = half_sides_of(reference);
    let shift = to_image_axes(2.0 * change.xy * half_sides, axis_of(reference));
    let turn = deltas.angle / p.coder.angle_weight * p.coder.units_per_radian;
    return box_around(
        centre_of(reference) + shift,
        half_sides * exp(min(change.zw, vec2(LARGEST_GROWTH))),
        select(0.0, reference.angle + turn, is_rotated()),
    );
}


// The IoU of rotated boxes, with no loop.
//
// It works in the frame and at the scale of the larger box. The shared area is an integral along
// the other's four edges, clamped to that box. So there is no list of vertices to overflow, and no
// decision that a rounding could turn into a large error.

{% include "shared/wide.wgsl" %}
{% include "shared/power.wgsl" %}
{% include "rotated/turn.wgsl" %}

struct Rotated {
    centre: vec2<f32>,
    // The long side, which lies along `turn`, and then the short one.
    sides: vec2<f32>,
    turn: Turn,
    // At least half the sides of its upright hull. Negative if it overlaps nothing.
    extent: vec2<f32>,
}

fn rotated_box(centre: vec2<f32>, sides: vec2<f32>, angle: f32, angles: u32) -> Rotated {
    let bits = bitcast<vec2<i32>>(sides);
    let has_area = all(bits > vec2(0)) & all(bits < vec2(0x7f800000));
    let is_valid = has_area & is_finite(centre.x) & is_finite(centre.y) & is_finite(angle);
    let is_tall = bits.y > bits.x;
    let sorted = bitcast<vec2<f32>>(select(bits, bits.yx, is_tall));
    let turn = wide_add(turn_of(angle, angles), select(Turn(0u), QUARTER_TURN, is_tall));
    let direction = 0.500001 * abs(direction_of(turn));
    let extent = max(sorted.x * direction + sorted.y * direction.yx, vec2(1e-30));
    let place = select(vec2(0u), bitcast<vec2<u32>>(centre), is_valid);
    return Rotated(bitcast<vec2<f32>>(place), sorted, turn, select(vec2(-3e38), extent, is_valid));
}

fn select_rotated(otherwise: Rotated, chosen: Rotated, condition: bool) -> Rotated {
    return Rotated(
{% for member in ["centre", "sides", "turn", "extent"] %}
        select(otherwise.{{ member }}, chosen.{{ member }}, condition),
{% endfor %}
    );
}

// If not, the IoU is 0.
fn may_overlap(a: Rotated, b: Rotated) -> bool {
    return all(abs(a.centre - b.centre) <= a.extent + b.extent);
}

// An order of all boxes, by their rough area first.
fn ranks_below(a: Rotated, b: Rotated) -> bool {
    let lead = exponent_of(b.sides.x) + exponent_of(b.sides.y) - exponent_of(a.sides.x) - exponent_of(a.sides.y);
    let own = bitcast<vec4<u32>>(vec4(a.sides, a.centre));
    let other = bitcast<vec4<u32>>(vec4(b.sides, b.centre));
    let ties = dot(vec4<i32>(own < other) - vec4<i32>(other < own), vec4(16, 8, 4, 2));
    return 32 * lead + ties + i32(wide_less(a.turn, b.turn)) > 0;
}

// (end - start) * 2^power, with no overflow or underflow on the way.
fn scaled_distance(start: f32, end: f32, power: i32) -> f32 {
    let own = max(exponent_of(start), exponent_of(end));
    return times_power(times_power(end, -own) - times_power(start, -own), own + power);
}

fn scaled_offset(a: Rotated, b: Rotated, power: i32) -> vec2<f32> {
    return vec2(scaled_distance(a.centre.x, b.centre.x, power), scaled_distance(a.centre.y, b.centre.y, power));
}

// A vector's parts along and across a direction.
fn in_frame(vector: vec2<f32>, direction: vec2<f32>) -> vec2<f32> {
    return vec2(dot(vector, direction), vector.y * direction.x - vector.x * direction.y);
}

// The lowest 64 bits of the whole part of value * 2^power.
fn wrapped_whole(value: f32, power: i32) -> Wide {
    let bits = bitcast<u32>(value);
    let biased = (bits >> 23u) & 0xffu;
    let digits = (bits & 0x7fffffu) | (u32(biased != 0u) << 23u);
    let shift = i32(max(biased, 1u)) - 150 + power;
    let magnitude = shift_left(Wide(digits >> u32(clamp(-shift, 0, 31)), 0u), u32(max(shift, 0)));
    return negated_if(select(magnitude, Wide(0u), shift >= 64), bits >= 0x80000000u);
}

fn signed_high_product(a: Wide, b: Wide) -> Wide {
    let excess = wide_add(select(Wide(0u), b, is_negative(a)), select(Wide(0u), a, is_negative(b)));
    return wide_sub(high_product(a, b), excess);
}

// The scaled offset of `b` in the frame of `a`, from 60 bits. `distance` is its rough size.
fn fine_offset(a: Rotated, b: Rotated, power: i32, distance: f32) -> vec2<f32> {
    let up = 60 - exponent_of(distance);
    let x = wide_sub(wrapped_whole(b.centre.x, power + up), wrapped_whole(a.centre.x, power + up));
    let y = wide_sub(wrapped_whole(b.centre.y, power + up), wrapped_whole(a.centre.y, power + up));
    let axis = fine_direction_of(a.turn);
    let along = wide_add(signed_high_product(x, axis.cosine), signed_high_product(y, axis.sine));
    let across = wide_sub(signed_high_product(y, axis.cosine), signed_high_product(x, axis.sine));
    return vec2(times_power(signed_to_f32(along), 2 - up), times_power(signed_to_f32(across), 2 - up));
}

// `across` * 2^thickening. It may have underflowed, and for an upright sliver is found anew.
fn thickened_offset(a: Rotated, b: Rotated, across: f32, power: i32, thickening: i32) -> f32 {
    let exact = in_frame(scaled_offset(a, b, power + thickening), direction_of(a.turn)).y;
    return select(times_power(across, thickening), exact, all(past_quarters(a.turn) == Turn(0u)));
}

// The area that the upright box from `low` to `high` shares with the one that has corners at
// ±along ±across. It is the integral of x dy around the latter, with x and y clamped to the former.
fn clamped_area(along: vec2<f32>, across: vec2<f32>, low: vec2<f32>, high: vec2<f32>) -> f32 {
    const TINY = vec4(1e-36);
    let x = along.x * vec4(1.0, -1.0, -1.0, 1.0) + across.x * vec4(1.0, 1.0, -1.0, -1.0);
    let y = along.y * vec4(1.0, -1.0, -1.0, 1.0) + across.y * vec4(1.0, 1.0, -1.0, -1.0);
    // The part of each edge that lies between low.y and high.y.
    let start_y = clamp(y, vec4(low.y), vec4(high.y));
    let end_y = start_y.yzwx;
    let rise = max(abs(y.yzwx - y), TINY);
    let start_x = x + (x.yzwx - x) * (min(abs(start_y - y), rise) / rise);
    let end_x = x + (x.yzwx - x) * (min(abs(end_y - y), rise) / rise);
    // The mean of the clamped x along that part.
    let least = min(start_x, end_x);
    let most = max(start_x, end_x);
    let left = clamp(least, vec4(low.x), vec4(high.x));
    let right = clamp(most, vec4(low.x), vec4(high.x));
    let before = max(left - least, vec4(0.0));
    let after = max(most - right, vec4(0.0));
    let lean = (after - before) / max(before + (right - left) + after, TINY);
    let mean = 0.5 * (left + right + lean * (right - left));
    // A constant adds nothing around a loop. This one keeps the terms as small as the second box.
    return dot(mean - clamp(0.0, low.x, high.x), end_y - start_y);
}

// The area shared by an upright box around the origin and one around `offset` that lies along
// `axis`. Both are given by half their sides.
fn shared_area(upright: vec2<f32>, tilted: vec2<f32>, offset: vec2<f32>, axis: vec2<f32>) -> f32 {
    let reach = vec2(dot(upright, abs(axis)), dot(upright, abs(axis.yx)));
    let middle = in_frame(-offset, axis);
    // Far corners would be imprecise, so what sticks out is cut off first.
    let start = max(-tilted.x, middle.x - reach.x);
    let end = min(tilted.x, middle.x + reach.x);
    let centre = offset + 0.5 * (start + end) * axis;
    let along = 0.5 * (end - start) * axis;
    let across = tilted.y * vec2(-axis.y, axis.x);
    // Boxes that some axis separates get exactly 0.
    let meet = (start < end) & (abs(middle.y) < reach.y + tilted.y)
        & all(abs(centre) <= upright + abs(along) + abs(across));
    let most = min(2.0 * (end - start) * tilted.y, 4.0 * upright.x * upright.y);
    let area = clamped_area(along, across, -upright - centre, upright - centre);
    return select(0.0, min(max(area, 0.0), most), meet);
}

// In [0, 1], and the same bits in either order.
fn rotated_iou(first: Rotated, second: Rotated) -> f32 {
    let swap = ranks_below(first, second);
    let a = select_rotated(first, second, swap);
    let b = select_rotated(second, first, swap);
    let power = -exponent_of(a.sides.x);
    // Slivers whose area would underflow are both thickened.
    let thickening = max(-90 - power - exponent_of(a.sides.y), 0);
    let half_a = vec2(times_power(a.sides.x, power - 1), times_power(a.sides.y, power - 1 + thickening));
    var half_b = vec2(times_power(b.sides.x, power - 1), times_power(b.sides.y, power - 1 + thickening));
    half_b.y = min(half_b.y, half_b.x);
    let areas = 4.0 * vec2(half_a.x * half_a.y, half_b.x * half_b.y);

    let rough = scaled_offset(a, b, power);
    let distance = max(abs(rough.x), abs(rough.y));
    var offset = in_frame(rough, direction_of(a.turn));
    let is_near = may_overlap(first, second);
    // An error of 1e-7 of the distance is too much for boxes that are far thinner than it.
    if is_near & (distance * min(half_a.x, half_b.x) > 8.0 * max(areas.x, areas.y)) {
        offset = fine_offset(a, b, power, distance);
    }
    if thickening > 0 {
        offset.y = thickened_offset(a, b, offset.y, power, thickening);
    }

    let both = shared_area(half_a, half_b, offset, direction_of(wide_sub(b.turn, a.turn)));
    let either = areas.x + areas.y - both;
    return select(0.0, select(min(rounded_quotient(both, either, 0u), 1.0), 1.0, both >= either), is_near);
}


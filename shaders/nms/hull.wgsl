// Hulls from computed corners.

{% include "shared/order.wgsl" %}

fn hull_of(bits: vec4<u32>) -> vec4<i32> {
    return vec4(order_of(bits.x), order_of(bits.y), order_of(bits.z), order_of(bits.w));
}

// Covers the rounding of the sums that gave `corners`.
fn rounded_outward(corners: vec4<f32>) -> vec4<i32> {
    return hull_of(bitcast<vec4<u32>>(corners)) + vec4(-2, -2, 2, 2);
}

fn hull_around(centre: vec2<f32>, extent: vec2<f32>) -> vec4<i32> {
    return rounded_outward(vec4(centre - extent, centre + extent));
}


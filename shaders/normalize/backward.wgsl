{% include "shared/each.wgsl" %}

struct Params {
    elements: Span,
    forward: Window,
    variance: Window,
    sums: Window,
    coefficients: Window,
    of_scale: Window,
    of_shift: Window,
    epsilon: f32,
    count: f32,
    has_sums: u32,
    is_of_batch: u32,
}

@group(0) @binding(0) var<storage, read> forward: array<vec4<f32>>;
@group(0) @binding(1) var<storage, read> variance: array<f32>;
@group(0) @binding(2) var<storage, read> sums: array<vec2<f32>>;
@group(0) @binding(3) var<storage, read_write> coefficients: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> of_scale: array<f32>;
@group(0) @binding(5) var<storage, read_write> of_shift: array<f32>;

// The gradients of one channel's scale and shift, and what `apply` needs for the input's.
fn visit(channel: u32) {
    let given = forward[at1(p.forward, channel)];
    let factor = given.y;
    let divisor_squared = variance[at1(p.variance, channel)] + p.epsilon;
    var sum = vec2(0.0);
    if p.has_sums != 0u {
        sum = sums[at1(p.sums, channel)];
    }
    of_shift[at1(p.of_shift, channel)] = sum.x;
    of_scale[at1(p.of_scale, channel)] = sum.y / sqrt(divisor_squared);

    // With fixed statistics, `apply` is given the gradient as its input.
    var result = vec4(0.0, factor, 0.0, 0.0);
    if p.is_of_batch != 0u {
        let means = sum / p.count;
        result = vec4(given.x, -factor * (means.y / divisor_squared), factor, -factor * means.x);
    }
    coefficients[at1(p.coefficients, channel)] = result;
}

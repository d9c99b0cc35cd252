{% include "shared/each.wgsl" %}

struct Params {
    elements: Span,
    scale: Window,
    shift: Window,
    mean: Window,
    variance: Window,
    coefficients: Window,
    epsilon: f32,
    checks_variance: u32,
}

@group(0) @binding(0) var<storage, read> scale: array<f32>;
@group(0) @binding(1) var<storage, read> shift: array<f32>;
@group(0) @binding(2) var<storage, read> mean: array<f32>;
@group(0) @binding(3) var<storage, read> variance: array<f32>;
@group(0) @binding(4) var<storage, read_write> coefficients: array<vec4<f32>>;

// What `apply` needs for the output. Status word 0 is one more than a channel whose variance has
// no square root to divide by.
fn visit(channel: u32) {
    let divisor_squared = opaque(variance[at1(p.variance, channel)] + p.epsilon, p.variance.zero);
    let factor = scale[at1(p.scale, channel)] / sqrt(divisor_squared);
    coefficients[at1(p.coefficients, channel)] =
        vec4(mean[at1(p.mean, channel)], factor, 1.0, shift[at1(p.shift, channel)]);
    if p.checks_variance != 0u && (is_nan(divisor_squared) || divisor_squared <= 0.0) {
        atomicMax(&status[0], channel + 1u);
    }
}

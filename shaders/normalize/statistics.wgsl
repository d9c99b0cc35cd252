{% include "shared/each.wgsl" %}
{% include "shared/order.wgsl" %}

struct Params {
    elements: Span,
    moments: Window,
    mean: Window,
    variance: Window,
}

@group(0) @binding(0) var<storage, read> moments: array<vec4<u32>>;
@group(0) @binding(1) var<storage, read_write> mean: array<u32>;
@group(0) @binding(2) var<storage, read_write> variance: array<u32>;

// Unpacks the moments of normalize/moments.wgsl. A variance that overflowed is infinite here, so
// that the optimiser names it, and not a gradient, as the reason to skip a step.
fn visit(channel: u32) {
    let own = moments[at1(p.moments, channel)];
    mean[at1(p.mean, channel)] = own.x;
    variance[at1(p.variance, channel)] = select(own.z, INFINITY_BITS, (own.z == NAN_BITS) & is_finite(bitcast<f32>(own.x)));
}

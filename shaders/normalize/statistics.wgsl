{% include "shared/each.wgsl" %}

struct Params {
    elements: Span,
    centre: Window,
    sums: Window,
    mean: Window,
    variance: Window,
    count: f32,
}

@group(0) @binding(0) var<storage, read> centre: array<f32>;
@group(0) @binding(1) var<storage, read> sums: array<vec2<f32>>;
@group(0) @binding(2) var<storage, read_write> mean: array<f32>;
@group(0) @binding(3) var<storage, read_write> variance: array<f32>;

// `centre` is a first estimate of the mean. The sums are about it, so no large terms cancel.
fn visit(channel: u32) {
    let moments = sums[at1(p.sums, channel)] / p.count;
    let spread = opaque(moments.y - moments.x * moments.x, p.sums.zero);
    mean[at1(p.mean, channel)] = centre[at1(p.centre, channel)] + moments.x;
    variance[at1(p.variance, channel)] = select(spread, 0.0, is_finite(spread) && spread < 0.0);
}

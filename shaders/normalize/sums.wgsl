{% include "shared/channel_part.wgsl" %}

struct Params {
    channels: Span,
    parts: Span,
    images: Span,
    pixels: Span,
    input: Window,
    gradient: Window,
    mean: Window,
    sums: Window,
    part_count: u32,
    first: u32,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> gradient: array<f32>;
@group(0) @binding(2) var<storage, read> mean: array<f32>;
@group(0) @binding(3) var<storage, read_write> sums: array<vec2<f32>>;

// One invocation sums `gradient` and `gradient * (input - mean)` over every `part_count`-th pixel
// of one channel.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let own = channel_part(id.x);
    let channel = own.x;
    let part = own.y;
    if (channel >= p.channels.end) | (part >= p.parts.end) {
        return;
    }

    let centre = mean[at1(p.mean, channel)];
    let pixels = len(p.pixels);
    let by = vec2(p.part_count % pixels, p.part_count / pixels);
    var at = vec2(part % pixels, part / pixels);
    var sum = vec2(0.0);
    while at.y < len(p.images) {
        let image = p.images.start + at.y;
        let pixel = p.pixels.start + at.x;
        // Regrouped, the sum would meet the input before the mean is taken from it.
        let deviation = opaque(input[at3(p.input, image, channel, pixel)] - centre, p.input.zero);
        let term = gradient[at3(p.gradient, image, channel, pixel)];
        sum += vec2(term, term * deviation);
        at += by;
        at = select(at, vec2(at.x - pixels, at.y + 1u), at.x >= pixels);
    }
    if p.first == 0u {
        sum += sums[at2(p.sums, part, channel)];
    }
    sums[at2(p.sums, part, channel)] = sum;
}

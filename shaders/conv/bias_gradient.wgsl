{% include "shared/channel_part.wgsl" %}

struct Params {
    channels: Span,
    parts: Span,
    images: Span,
    pixels: Span,
    gradient: Window,
    sums: Window,
    part_count: u32,
    first: u32,
}

@group(0) @binding(0) var<storage, read> gradient: array<f32>;
@group(0) @binding(1) var<storage, read_write> sums: array<f32>;

// One invocation sums one channel over one part: every `part_count`-th pixel of the images.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let own = channel_part(id.x);
    let channel = own.x;
    let part = own.y;
    if (channel >= p.channels.end) | (part >= p.parts.end) {
        return;
    }

    let pixels = len(p.pixels);
    let by = vec2(p.part_count % pixels, p.part_count / pixels);
    var at = vec2(part % pixels, part / pixels);
    var sum = 0.0;
    while at.y < len(p.images) {
        sum += gradient[at3(p.gradient, p.images.start + at.y, channel, p.pixels.start + at.x)];
        at += by;
        at = select(at, vec2(at.x - pixels, at.y + 1u), at.x >= pixels);
    }
    if p.first == 0u {
        sum += sums[at2(p.sums, part, channel)];
    }
    sums[at2(p.sums, part, channel)] = sum;
}

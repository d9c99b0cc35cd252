{% include "crf/quad.wgsl" %}
{% include "crf/stored.wgsl" %}

struct Params {
    pixels: Span,
    logits: Window,
    output: Window,
    labels: u32,
}

@group(0) @binding(0) var<storage, read> logits: array<Quad>;
@group(0) @binding(1) var<storage, read_write> output: array<Quad>;

const LOWEST = vec4(-0x1.fffffep127f);

fn logits_of(pixel: u32, quad: u32) -> vec4<f32> {
    return select(LOWEST, opened(logits[at2(p.logits, pixel, quad)]), is_label(quad));
}

// exp(value - largest). The halves cannot overflow.
fn relative_exp(value: vec4<f32>, largest: f32) -> vec4<f32> {
    return exp(2.0 * max(0.5 * value - 0.5 * largest, vec4(-52.0)));
}

fn shares_of(values: vec4<f32>, quad: u32, largest: f32) -> vec4<f32> {
    return select(vec4(0.0), relative_exp(values, largest), is_label(quad));
}

// One invocation computes one pixel's probabilities, in two passes over its logits.
@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let pixel = p.pixels.start + id.x;
    if pixel >= p.pixels.end {
        return;
    }
    let quads = div_ceil(p.labels, 4u);
    var largest = LOWEST.x;
    var sum = 0.0;
    for (var quad = 0u; quad < quads; quad++) {
        let values = logits_of(pixel, quad);
        let before = largest;
        largest = max(max(largest, max(values.x, values.y)), max(values.z, values.w));
        sum *= relative_exp(vec4(before), largest).x;
        sum += dot(shares_of(values, quad, largest), vec4(1.0));
    }
    for (var quad = 0u; quad < quads; quad++) {
        output[at2(p.output, pixel, quad)] = stored(shares_of(logits_of(pixel, quad), quad, largest) / sum);
    }
}

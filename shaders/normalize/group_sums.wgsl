{% include "shared/runs.wgsl" %}
{% include "normalize/standardize.wgsl" %}

struct Params {
    images: Span,
    channels: Span,
    runs: Span,
    input: Window,
    gradient: Window,
    moments: Window,
    weight: Window,
    weighted_sums: Window,
    sums: Window,
    len: u32,
    epsilon: f32,
    group_channels: u32,
    per_cell: u32,
    has_weight: u32,
    has_sums: u32,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> gradient: array<f32>;
@group(0) @binding(2) var<storage, read> moments: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> weight: array<f32>;
@group(0) @binding(4) var<storage, read_write> weighted_sums: array<vec2<f32>>;
@group(0) @binding(5) var<storage, read_write> sums: array<vec2<f32>>;

// One invocation sums the gradient, and its product with the standardised input, over one run of
// one plane: with the weight for the input's gradient, and without it for the parameters'.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let place = take_from(&index, p.runs);
    let channel = take_from(&index, p.channels);
    if index >= len(p.images) {
        return;
    }
    let image = p.images.start + index;
    let own = moments[at2(p.moments, image, channel / p.group_channels)];
    let inverse = inverse_deviation(own);
    let run = run_of(place, p.len);

    var sum = vec2(0.0);
    for (var cell = run.start; cell < run.end; cell += run.step) {
        var slope = gradient[at3(p.gradient, image, channel, cell)];
        if (p.has_weight & p.per_cell) != 0u {
            slope *= weight[at1(p.weight, cell)];
        }
        let standard = centred(input[at3(p.input, image, channel, cell)], own) * inverse;
        sum += vec2(slope, slope * standard);
    }
    if p.has_sums != 0u {
        sums[at3(p.sums, channel, image, place)] = sum;
    }
    if p.has_weight > p.per_cell {
        sum *= weight[at1(p.weight, channel)];
    }
    weighted_sums[at3(p.weighted_sums, image, channel, place)] = sum;
}

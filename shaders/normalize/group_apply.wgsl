{% include "shared/strips.wgsl" %}
{% include "normalize/standardize.wgsl" %}

struct Params {
    images: Span,
    channels: Span,
    cells: Span,
    input: Window,
    moments: Window,
    weight: Window,
    output: Window,
    epsilon: f32,
    group_channels: u32,
    // Whether the weight and the bias vary along the cells, and not along the channels.
    per_cell: u32,
    has_weight: u32,
    least_strips: u32,
{% if backward %}
    gradient: Window,
    means: Window,
{% else %}
    bias: Window,
    has_bias: u32,
{% endif %}
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> moments: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read> weight: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;
{% if backward %}
@group(0) @binding(4) var<storage, read> gradient: array<f32>;
// Each group's means of the standardised input's gradient, and of its product with that input.
@group(0) @binding(5) var<storage, read> means: array<vec2<f32>>;
{% else %}
@group(0) @binding(4) var<storage, read> bias: array<f32>;
{% endif %}

// The weight and the bias.
fn affine_at(index: u32) -> vec2<f32> {
    var affine = vec2(1.0, 0.0);
    if p.has_weight != 0u {
        affine.x = weight[at1(p.weight, index)];
    }
{% if not backward %}
    if p.has_bias != 0u {
        affine.y = bias[at1(p.bias, index)];
    }
{% endif %}
    return affine;
}

// One invocation computes the output, or the input's gradient, in up to PER_INVOCATION evenly
// spaced cells of one plane.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let spacing = spacing_of(p.cells);
    var index = id.x;
    let start = p.cells.start + take(&index, spacing);
    let channel = take_from(&index, p.channels);
    if index >= len(p.images) {
        return;
    }
    let image = p.images.start + index;
    let group = channel / p.group_channels;
    let own = moments[at2(p.moments, image, group)];
    let inverse = inverse_deviation(own);
{% if backward %}
    let mean = means[at2(p.means, image, group)];
{% endif %}
    var affine = affine_at(select(channel, start, p.per_cell != 0u));

    for (var cell = start; cell < p.cells.end; cell += spacing) {
        if p.per_cell != 0u {
            affine = affine_at(cell);
        }
        let standard = centred(input[at3(p.input, image, channel, cell)], own) * inverse;
{% if backward %}
        let slope = gradient[at3(p.gradient, image, channel, cell)] * affine.x;
        let value = (slope - mean.x - standard * mean.y) * inverse;
{% else %}
        let value = standard * affine.x + affine.y;
{% endif %}
        output[at3(p.output, image, channel, cell)] = value;
    }
}

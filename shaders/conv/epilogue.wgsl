// How a convolution's sums reach its output. Pairs in `Params` are (x, y).
// A place is a pair of indices: in the output, and in the residual. Each of those may be some channels of
// a larger tensor, from the group and the channel that its `start` gives. A residual that `is_beside`
// the output is in the same tensor, and is read through the same binding.

{% include "shared/activation.wgsl" %}

@group(0) @binding(3) var<storage, read> bias: array<f32>;
@group(0) @binding(4) var<storage, read> residual: array<f32>;
@group(0) @binding(5) var<storage, read_write> output: array<f32>;

fn locate(image: u32, group: u32, channel: u32, position: vec2<u32>) -> vec2<u32> {
    let at = position * p.output_step + p.output_offset;
    return vec2(
        at5(p.output, image, group + p.output_start.x, channel + p.output_start.y, at.y, at.x),
        at5(p.residual, image, group + p.residual_start.x, channel + p.residual_start.y, at.y, at.x),
    );
}

fn next_channel() -> vec2<u32> {
    return vec2(p.output.strides.z, p.residual.strides.z);
}

fn next_column() -> vec2<u32> {
    return vec2(p.output_step.x);
}

// The gain keeps sums from overflowing. Those of f16 cannot, but its weights may underflow, so there
// the kernel applies the gain before it rounds them.
{% set has_gained = half is defined and half %}

// What a channel's sum starts from. A channel past the end stands in for the last.
fn start_of(group: u32, channel: u32) -> f32 {
    let biased = (p.first & p.has_bias) != 0u;
    return select(0.0, bias[select(0u, at2(p.bias, group, min(channel, p.channels.end - 1u)), biased)], biased){{ " * p.gain" if has_gained else "" }};
}

// Stores the first `count` of four sums, from `place` on and `spacing` apart. They are added to
// those of earlier launches, and the last launch applies what is fused.
fn finish(place: vec2<u32>, spacing: vec2<u32>, count: u32, sums: vec4<f32>) {
    let offsets = min(vec4(0u, 1u, 2u, 3u), vec4(count - 1u));
    let at = place.x + offsets * spacing.x;
    var values = sums;
    if p.first == 0u {
        values += vec4(output[at.x], output[at.y], output[at.z], output[at.w]);
    }
{% if not has_gained %}
    values *= select(1.0, p.gain, p.last != 0u);
{% endif %}
    // Adding -0 changes no value.
    var added = floats(SIGNS);
    if (p.last & p.residual_is_beside) != 0u {
        let beside = at + dot(p.residual_start - p.output_start, p.output.strides.yz);
        added = vec4(output[beside.x], output[beside.y], output[beside.z], output[beside.w]);
    } else if (p.last & p.has_residual) != 0u {
        let apart = place.y + offsets * spacing.y;
        added = vec4(residual[apart.x], residual[apart.y], residual[apart.z], residual[apart.w]);
    }
    let is_last = p.residual_is_last != 0u;
    values = activate(select(values + added, values, is_last), p.last * p.activation);
    values = select(values, values + added, is_last);
    // Spare sums land on the last place that counts, and its own sum then overwrites them.
    output[at.w] = values.w;
    output[at.z] = values.z;
    output[at.y] = values.y;
    output[at.x] = values.x;
}


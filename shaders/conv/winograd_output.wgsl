{% include "conv/epilogue.wgsl" %}
{% include "conv/winograd.wgsl" %}

struct Params {
    images: Span,
    channels: Span,
    rows: Span,
    columns: Span,
    products: Window,
    bias: Window,
    residual: Window,
    output: Window,
    output_step: vec2<u32>,
    output_offset: vec2<u32>,
    output_start: vec2<u32>,
    residual_start: vec2<u32>,
    first: u32,
    last: u32,
    has_bias: u32,
    has_residual: u32,
    residual_is_beside: u32,
    residual_is_last: u32,
    activation: u32,
    gain: f32,
}

@group(0) @binding(0) var<storage, read> products: array<f32>;

// One invocation turns 36 products into one square of 4 by 4 outputs.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let x = p.columns.start + 4u * take(&index, div_ceil(len(p.columns), 4u));
    let y = p.rows.start + 4u * take(&index, div_ceil(len(p.rows), 4u));
    let image = take_from(&index, p.images);
    let channel = take_from(&index, p.channels);
    if index != 0u {
        return;
    }

    let at = at5(p.products, 0u, channel, image, y / 4u, x / 4u);
{% for j in range(6) %}
    let column{{ j }} = transform_output(Six(
    {% for i in range(6) %}
        products[at + {{ 6 * i + j }}u * p.products.strides.x],
    {% endfor %}
    ));
{% endfor %}
    let start = start_of(0u, channel);
    for (var i = 0u; i < min(4u, p.rows.end - y); i++) {
        let row = transform_output(Six({% for j in range(6) %}column{{ j }}[i], {% endfor %}));
        finish(locate(image, 0u, channel, vec2(x, y + i)), next_column(), p.columns.end - x, row + start);
    }
}

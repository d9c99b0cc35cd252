{% include "conv/masked.wgsl" %}
{% include "conv/winograd.wgsl" %}

{% set transform = "transform_input(Six" if side == 6 else "transform_gradient(vec4" %}
struct Params {
    images: Span,
    channels: Span,
    rows: Span,
    columns: Span,
    input: Window,
    transformed: Window,
    input_size: vec2<u32>,
    input_start: vec2<u32>,
    origin: vec2<u32>,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read_write> transformed: array<f32>;

// One invocation transforms the 6 by 6 inputs under one square of 4 by 4 outputs, or, with a
// `side` of 4, that square's gradients. Rows and columns count squares.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let x = take_from(&index, p.columns);
    let y = take_from(&index, p.rows);
    let image = take_from(&index, p.images);
    let channel = take_from(&index, p.channels);
    if index != 0u {
        return;
    }

    let corner = p.origin + 4u * vec2(x, y);
{% for i in range(side) %}
    let line{{ i }} = at5(p.input, image, 0u, channel + p.input_start.y, corner.y + {{ i }}u, corner.x);
    let width{{ i }} = select(0u, p.input_size.x, corner.y + {{ i }}u < p.input_size.y);
    let row{{ i }} = {{ transform }}(
    {% for j in range(side) %}
        input_or_zero(line{{ i }} + {{ j }}u, corner.x + {{ j }}u < width{{ i }}),
    {% endfor %}
    ));
{% endfor %}
    let at = at5(p.transformed, 0u, channel, image, y, x);
{% for j in range(6) %}
    let column{{ j }} = {{ transform }}({% for i in range(side) %}row{{ i }}[{{ j }}], {% endfor %}));
    {% for i in range(6) %}
    transformed[at + {{ 6 * i + j }}u * p.transformed.strides.x] = column{{ j }}[{{ i }}];
    {% endfor %}
{% endfor %}
}

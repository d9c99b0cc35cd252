{% include "conv/winograd.wgsl" %}

struct Params {
    filters: Span,
    channels: Span,
    products: Window,
    output: Window,
    // Whether earlier squares have been summed into the output already.
    adds: u32,
}

@group(0) @binding(0) var<storage, read> products: array<f32>;
@group(0) @binding(1) var<storage, read_write> output: array<f32>;

// One invocation turns 36 sums of products into the gradient of one 3 by 3 filter.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let c = take_from(&index, p.channels);
    let k = take_from(&index, p.filters);
    if index != 0u {
        return;
    }

{% for j in range(6) %}
    let column{{ j }} = transform_weight(Six(
    {% for i in range(6) %}
        products[at3(p.products, {{ 6 * i + j }}u, k, c)],
    {% endfor %}
    ));
{% endfor %}
    for (var r = 0u; r < 3u; r++) {
        let at = at3(p.output, k, c, 3u * r);
        var row = transform_weight(Six({% for j in range(6) %}column{{ j }}[r], {% endfor %}));
        if p.adds != 0u {
            row += vec3(output[at], output[at + 1u], output[at + 2u]);
        }
        output[at] = row.x;
        output[at + 1u] = row.y;
        output[at + 2u] = row.z;
    }
}

{% include "conv/correlation.wgsl" %}
{% include "conv/epilogue.wgsl" %}
{% include "conv/patch.wgsl" %}

@group(0) @binding(1) var<storage, read> weights: array<f32>;

// One invocation computes 4 by 4 pixels of one channel, whose group has one input channel.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let x = p.columns.start + 4u * take(&index, div_ceil(len(p.columns), 4u));
    let y = p.rows.start + 4u * take(&index, div_ceil(len(p.rows), 4u));
    let channel = take_from(&index, p.channels);
    let group = take_from(&index, p.groups);
    let image = take_from(&index, p.images);
    if index != 0u {
        return;
    }

    let corner = p.origin + vec2(x, y) * STRIDE;
    let readable = readable_box();
    let low = readable.xy;
    let count = readable.zw;
    let plane_at = input_origin(image, group);
{% for r in range(taps_y) %}{% for s in range(taps_x) %}
    let w{{ r }}_{{ s }} = vec4(weights[at4(p.weights, group, channel, {{ r }}u, {{ s }}u)]);
{% endfor %}{% endfor %}
    let start = vec4(start_of(group, channel));
{% for row in range(4) %}
    var sum{{ row }} = start;
{% endfor %}
{% for i in range(3 * stride + taps_y) %}
{{ load_row(i) }}
    {% for row in range(4) if i >= row * stride and i - row * stride < taps_y %}{% for s in range(taps_x) %}
    sum{{ row }} = fma(w{{ i - row * stride }}_{{ s }}, quad{{ i }}_{{ s }}, sum{{ row }});
    {% endfor %}{% endfor %}
{% endfor %}

    for (var row = y; row < min(y + 4u, p.rows.end); row++) {
        finish(locate(image, group, channel, vec2(x, row)), next_column(), p.columns.end - x, sum0);
        sum0 = sum1;
        sum1 = sum2;
        sum2 = sum3;
    }
}

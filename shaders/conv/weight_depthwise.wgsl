{% include "conv/masked.wgsl" %}
{% include "conv/weight_gradient.wgsl" %}
{% include "conv/patch.wgsl" %}

fn gradient_or_zero(index: u32, present: bool) -> f32 {
    return select(0.0, gradient[select(0u, index, present)], present);
}

// One invocation sums all taps of one channel over one part: every `part_count`-th square of
// 4 by 4 pixels.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let part = take_from(&index, p.parts);
    let channel = take_from(&index, p.channels);
    let group = take_from(&index, p.groups);
    if index != 0u {
        return;
    }

    let readable = readable_box();
    let low = readable.xy;
    let count = readable.zw;
{% for r in range(taps_y) %}{% for s in range(taps_x) %}
    var sum{{ r }}_{{ s }} = 0.0;
{% endfor %}{% endfor %}
    let radix = max(vec2(div_ceil(len(p.columns), 4u), div_ceil(len(p.rows), 4u)), vec2(1u));
    let stride_digits = digits_of(p.part_count, radix);
    for (var cursor = digits_of(part, radix); cursor.z < len(p.images); cursor = advance(cursor, stride_digits, radix)) {
        let image = p.images.start + cursor.z;
        let at = vec2(p.columns.start, p.rows.start) + 4u * cursor.xy;
        let corner = p.origin + at * STRIDE;
        let plane_at = at5(p.input, image, group, 0u, 0u, 0u);
        let inside = at.x + vec4(0u, 1u, 2u, 3u) < vec4(p.columns.end);
{% for row in range(4) %}
        let live{{ row }} = inside & vec4(at.y + {{ row }}u < p.rows.end);
        let row_at{{ row }} = at5(p.gradient, image, group, channel, at.y + {{ row }}u, at.x);
        let g{{ row }} = vec4({% for j in range(4) %}gradient_or_zero(row_at{{ row }} + {{ j }}u, live{{ row }}[{{ j }}]), {% endfor %});
{% endfor %}
{% for i in range(3 * stride + taps_y) %}
{{ load_row(i) }}
    {% for row in range(4) if i >= row * stride and i - row * stride < taps_y %}{% for s in range(taps_x) %}
        sum{{ i - row * stride }}_{{ s }} += dot(g{{ row }}, select(vec4(0.0), quad{{ i }}_{{ s }}, live{{ row }}));
    {% endfor %}{% endfor %}
{% endfor %}
    }

{% for first in range(0, taps_y * taps_x, 4) %}
    add_sums(at4(p.sums, part, group, channel, {{ first }}u), 1u, {{ taps_y * taps_x - first }}u, vec4(
    {% for term in range(first, first + 4) %}
        {% if term < taps_y * taps_x %}sum{{ term // taps_x }}_{{ term % taps_x }}{% else %}0.0{% endif %},
    {% endfor %}
    ));
{% endfor %}
}

{% set step_words = chunk * taps * block %}
{% set quads = pixels // 4 %}
{% if share > 1 %}
@group(0) @binding(1) var<storage, read> weights: array<f32>;
{% else %}
@group(0) @binding(1) var<storage, read> weights: array<vec4<f32>>;
{% endif %}

const LANES = {{ lanes }}u;
const BLOCK = {{ block }}u;
const PIXELS = {{ pixels }}u;
const CHUNK = {{ chunk }}u;
const TAPS = {{ taps }}u;

// Every lane needs the same weights. A GPU loads them once for all. On a CPU such a load is
// dear, so each of `share` lanes loads a different weight and broadcasts it to the others.
{% macro weight(i) -%}
    {% if share > 1 %}subgroupBroadcast(w{{ i // share }}, {{ i % share }}u){% else %}w{{ i // 4 }}[{{ i % 4 }}]{% endif %}
{%- endmacro %}

// One invocation computes BLOCK channels of PIXELS neighbouring pixels in one row.
@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
{% if share > 1 %}
    @builtin(subgroup_invocation_id) subgroup_lane: u32,
{% endif %}
) {
    let channel = p.channels.start + workgroup.x * BLOCK;
    let group = p.groups.start + workgroup.z;
    var index = workgroup.y * LANES + lane;
    let x = p.columns.start + PIXELS * take(&index, div_ceil(len(p.columns), PIXELS));
    let y = take_from(&index, p.rows);
    let image = take_from(&index, p.images);
    // A spare lane still has weights to share, so it runs on, and touches no pixel.
    let live = index == 0u;

    let corner = p.origin + vec2(x, y) * p.stride;
    let image_at = at5(p.input, image, group, 0u, 0u, 0u);
    let channel_stride = p.input.strides.z;
    // Neighbouring pixels share inputs only when a run has several taps.
    let spacing = select(1u, p.stride.x, TAPS == 1u);
    var weights_at = at4(p.weights, group, channel / BLOCK, p.steps.start, 0u);
{% if share > 1 %}
    let own = subgroup_lane % {{ share }}u;
{% endif %}

{% for k in range(block) %}{% for q in range(quads) %}
    var sum{{ k }}_{{ q }} = vec4(0.0);
{% endfor %}{% endfor %}
    var cursor = digits_of(p.steps.start, p.runs);
    for (var remaining = len(p.steps); remaining > 0u; remaining--) {
        let at = corner + cursor.xy * vec2(TAPS, 1u) * p.dilation;
        let readable = readable_columns(cursor.x * TAPS, TAPS);
        let count = select(0u, readable.y, live && at.y < p.input_size.y);
        let line_at = image_at + cursor.z * CHUNK * channel_stride + at.y * p.input.strides.w + at.x;
{% for c in range(chunk) %}
        let count{{ c }} = select(0u, count, cursor.z * CHUNK + {{ c }}u < p.input_channels);
    {% for i in range((pixels - 1) * stride + taps) %}
        let in{{ c }}_{{ i }} = input_or_zero(
            line_at + {{ c }}u * channel_stride + {{ i }}u * spacing,
            at.x + {{ i }}u * spacing - readable.x < count{{ c }},
        );
    {% endfor %}
    {% for t in range(taps) %}{% for q in range(quads) %}
        let quad{{ c }}_{{ t }}_{{ q }} = vec4({% for i in range(4) %}in{{ c }}_{{ (4 * q + i) * stride + t }}, {% endfor %});
    {% endfor %}{% endfor %}
{% endfor %}
{% if share > 1 %}{% for i in range(0, step_words, share) %}
        let w{{ i // share }} = weights[weights_at + {{ i }}u + min(own, {{ [share, step_words - i] | min - 1 }}u)];
{% endfor %}{% else %}{% for i in range(step_words // 4) %}
        let w{{ i }} = weights[weights_at + {{ i }}u];
{% endfor %}{% endif %}
{% for k in range(block) %}{% for c in range(chunk) %}{% for t in range(taps) %}
        let w{{ k }}_{{ c }}_{{ t }} = vec4({{ weight((c * taps + t) * block + k) }});
    {% for q in range(quads) %}
        sum{{ k }}_{{ q }} = fma(w{{ k }}_{{ c }}_{{ t }}, quad{{ c }}_{{ t }}_{{ q }}, sum{{ k }}_{{ q }});
    {% endfor %}
{% endfor %}{% endfor %}{% endfor %}
        weights_at += p.weights.strides.z;
        cursor = advance(cursor, vec3(1u, 0u, 0u), p.runs);
    }

    for (var i = 0u; i < select(0u, min(PIXELS, p.columns.end - x), live); i++) {
        let pixel = locate(image, group, vec2(x + i, y));
{% for k in range(block) %}
        if channel + {{ k }}u < p.channels.end {
            let quad = {% if quads == 1 %}sum{{ k }}_0{% else %}select(sum{{ k }}_0, sum{{ k }}_1, i >= 4u){% endif %};
            finish(pixel, group, channel + {{ k }}u, quad[i % 4u]);
        }
{% endfor %}
    }
}

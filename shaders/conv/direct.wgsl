{% include "shared/four.wgsl" %}
{% include "conv/masked.wgsl" %}
{% include "conv/correlation.wgsl" %}
{% include "conv/epilogue.wgsl" %}
{% include "shared/sums.wgsl" %}

{% set tap_rows = 3 if rows > 1 else 1 %}
{% set round_words = chunk * tap_rows * taps * block %}
{% set quads = pixels // 4 %}
{% set own_quads = rows * quads %}
{% if subgroup_size == 1 %}
@group(0) @binding(1) var<storage, read> weights: array<vec4<f32>>;
{% else %}
@group(0) @binding(1) var<storage, read> weights: array<{{ "u64" if words == 2 else "f32" }}>;
{% endif %}

const WORKGROUP_SIZE = {{ workgroup_size }}u;
const BLOCK = {{ block }}u;
const ROWS = {{ rows }}u;
const PIXELS = {{ pixels }}u;
const CHUNK = {{ chunk }}u;
const TAPS = {{ taps }}u;
// The steps in one round of the loop. Several rows of pixels take all three rows of taps at once.
const TAP_ROWS = {{ tap_rows }}u;

// Every lane needs the same weights. A GPU loads them once for all. A CPU pays for each load
// whatever its width, so there `subgroup_size` lanes each load different ones, and broadcast them.
{% macro weight(i) -%}
    {% if subgroup_size == 1 -%}
        w{{ i // 4 }}[{{ i % 4 }}]
    {%- else -%}
        subgroupBroadcast(w{{ i // words // subgroup_size }}{% if words == 2 %}[{{ i % 2 }}]{% endif %}, {{ i // words % subgroup_size }}u)
    {%- endif %}
{%- endmacro %}

// The readable part of one row of the input. An absent one stands on index 0, which is always bound.
struct Line {
    at: u32,
    count: u32,
    last: u32,
}

fn line_of(at: u32, count: u32, wanted: bool) -> Line {
    let present = wanted & (count > 0u);
    return Line(select(0u, at, present), select(0u, count, present), select(0u, count - 1u, present));
}

fn input_in(line: Line, column: u32) -> f32 {
    return select(0.0, input[line.at + min(column, line.last)], column < line.count);
}

// One invocation computes BLOCK channels of ROWS rows of PIXELS neighbouring pixels.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
{% if subgroup_size > 1 %}
    @builtin(subgroup_invocation_id) subgroup_lane: u32,
{% endif %}
) {
    let channel = p.channels.start + workgroup.x * BLOCK;
    let group = p.groups.start + workgroup.z;
    var index = workgroup.y * WORKGROUP_SIZE + lane;
    let x = p.columns.start + PIXELS * take(&index, div_ceil(len(p.columns), PIXELS));
    let y = p.rows.start + ROWS * take(&index, div_ceil(len(p.rows), ROWS));
    let image = take_from(&index, p.images);
    // A spare lane still has weights to broadcast, so it runs on, and touches no pixel.
    let own_rows = select(0u, min(ROWS, p.rows.end - y), index == 0u);

    let corner = p.origin + vec2(x, y) * p.stride;
    let image_at = input_origin(image, group);
    let channel_stride = p.input.strides.z;
    // Neighbouring pixels have common inputs only when a run has several taps.
    let spacing = select(1u, p.stride.x, TAPS == 1u);
    var weights_at = at4(p.weights, group, channel / BLOCK, p.steps.start, 0u);

{{ declare_sums(block * own_quads) }}
{% for k in range(block) %}
    let start{{ k }} = vec4(start_of(group, channel + {{ k }}u));
    {% for q in range(own_quads) %}
    {{ sum(k * own_quads + q) }} = start{{ k }};
    {% endfor %}
{% endfor %}
    var cursor = digits_of(p.steps.start, p.runs);
    var remaining = len(p.steps) / TAP_ROWS;
    // A software driver would run a loop that tests first once more.
    if remaining > 0u { loop {
        let at = corner + cursor.xy * vec2(TAPS, 1u) * p.dilation;
        let readable = readable_columns(cursor.x * TAPS, TAPS);
        let line_at = image_at + cursor.z * CHUNK * channel_stride + at.y * p.input.strides.w + readable.x;
{% for c in range(chunk) %}{% for r in range(rows + tap_rows - 1) %}
        let line{{ c }}_{{ r }} = line_of(
            line_at + {{ c }}u * channel_stride + {{ r }}u * p.input.strides.w,
            readable.y,
            (own_rows > {{ [r - tap_rows + 1, 0] | max }}u) & (at.y + {{ r }}u < p.input_size.y) & (cursor.z * CHUNK + {{ c }}u < p.input_channels),
        );
{% endfor %}{% endfor %}
        // Column by column, so that the cache misses of all lines overlap.
{% for i in range((pixels - 1) * stride + taps) %}
    {% for c in range(chunk) %}{% for r in range(rows + tap_rows - 1) %}
        let in{{ c }}_{{ r }}_{{ i }} = input_in(line{{ c }}_{{ r }}, at.x - readable.x + {{ i }}u * spacing);
    {% endfor %}{% endfor %}
{% endfor %}
{% for c in range(chunk) %}{% for r in range(rows + tap_rows - 1) %}
    {% for t in range(taps) %}{% for q in range(quads) %}
        let quad{{ c }}_{{ r }}_{{ t }}_{{ q }} = vec4({% for i in range(4) %}in{{ c }}_{{ r }}_{{ (4 * q + i) * stride + t }}, {% endfor %});
    {% endfor %}{% endfor %}
{% endfor %}{% endfor %}

{% for i in range(0, round_words // words, subgroup_size) %}
    {% if subgroup_size == 1 %}
        let w{{ i }} = weights[weights_at + {{ i }}u];
    {% else %}
        let loaded{{ i }} = weights[weights_at + {{ i }}u + min(subgroup_lane % {{ subgroup_size }}u, {{ round_words // words - i - 1 }}u)];
        let w{{ i // subgroup_size }} = {% if words == 2 %}bitcast<vec2<f32>>(vec2(u32(loaded{{ i }}), u32(loaded{{ i }} >> 32u))){% else %}loaded{{ i }}{% endif %};
    {% endif %}
{% endfor %}
{% set terms = chunk * tap_rows * taps %}
{% for k in range(block) %}
    {% for i in range(terms) %}
        let w{{ k }}_{{ i }} = vec4({{ weight(i * block + k) }});
    {% endfor %}
    {% for q in range(own_quads) %}
        {% set own = sum(k * own_quads + q) %}
        {{ own }} = {% for i in range(terms) | reverse -%}
            fma(w{{ k }}_{{ i }}, quad{{ i // taps // tap_rows }}_{{ i // taps % tap_rows + q // quads }}_{{ i % taps }}_{{ q % quads }}, {% endfor %}{{ own }}{{ ")" * terms }};
    {% endfor %}
{% endfor %}
        weights_at += TAP_ROWS * p.weights.strides.z;
        cursor = advance(cursor, {{ "vec3(0u, 0u, 1u)" if rows > 1 else "vec3(1u, 0u, 0u)" }}, p.runs);
        continuing {
            remaining--;
            break if remaining == 0u;
        }
    } }

    let own_columns = min(PIXELS, p.columns.end - x);
{% if in_place %}
    let corner_place = locate(image, group, channel, vec2(x, y));
    let next_row = locate(image, group, channel, vec2(x, y + 1u)) - corner_place;
    let spacings = vec4(next_channel(), next_column());
    let own_lines = min(BLOCK, p.channels.end - channel) * ROWS;
    for (var line = 0u; line < own_lines; line++) {
        let place = corner_place + line / ROWS * spacings.xy + line % ROWS * next_row;
    {% for q in range(quads) %}
        if (line % ROWS < own_rows) & ({{ 4 * q }}u < own_columns) {
            finish(place + {{ 4 * q }}u * spacings.zw, spacings.zw, own_columns - {{ 4 * q }}u, own_sums[line * {{ quads }}u + {{ q }}u]);
        }
    {% endfor %}
    }
{% else %}
    // A loop over the pixels keeps the code short.
    for (var row = 0u; row < own_rows; row++) {
        for (var i = 0u; i < own_columns; i++) {
            let place = locate(image, group, channel, vec2(x + i, y + row));
{% for first in range(0, block, 4) %}
            if channel + {{ first }}u < p.channels.end {
                let own = vec4(
    {% for k in range(first, first + 4) %}
        {% set at = k * own_quads %}
                    {% if quads == 1 %}{{ sum(at) }}{% else %}select({{ sum(at) }}, {{ sum(at + 1) }}, i >= 4u){% endif %}[i % 4u],
    {% endfor %}
                );
                finish(place + {{ first }}u * next_channel(), next_channel(), p.channels.end - channel - {{ first }}u, own);
            }
{% endfor %}
        }
{% for k in range(block) %}{% for at in range(k * own_quads + quads, (k + 1) * own_quads) %}
        {{ sum(at - quads) }} = {{ sum(at) }};
{% endfor %}{% endfor %}
    }
{% endif %}
}

{% include "attention/online.wgsl" %}
{% include "shared/sums.wgsl" %}

{% set quads = rows // 32 %}
// The terms of a key, or the columns of a value, that one load of each lane brings.
{% set band = subgroup_size * words %}
const WORKGROUP_SIZE = 8u;
const SUBGROUP_SIZE = {{ subgroup_size }}u;
// The floats in one load.
const WORDS = {{ words }}u;
// The keys of one round.
const KEYS = {{ keys }}u;

{% for name in ["key", "value"] %}
// WORDS floats from `column` on, of the row that starts at `at`. Those from `end` on are 0.
fn load_{{ name }}(matrix: Matrix, at: u32, column: u32, end: u32) -> vec2<f32> {
    let word = {{ name }}[at + min(column, end - 1u) / WORDS * matrix.column_stride];
    {% if words == 2 %}
    let both = bitcast<vec2<f32>>(vec2(u32(word), u32(word >> 32u)));
    {% else %}
    let both = vec2(word);
    {% endif %}
    return select(vec2(0.0), both, column + vec2(0u, 1u) < vec2(end));
}
{% endfor %}

{% macro broadcast(name, i) -%}
    vec4(subgroupBroadcast({{ name }}[{{ i % words }}], {{ i // words }}u))
{%- endmacro %}

// Attention in registers, for a CPU. Each lane has rows of its own, whose queries it loads once, so
// their softmax needs no other lane. A CPU pays for each load whatever its width, so the lanes load
// different parts of a key or a value, and broadcast them.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
    @builtin(subgroup_invocation_id) subgroup_lane: u32,
) {
    let task = task_of(workgroup);
    let own_columns = min(COLUMNS, p.columns.end - task.column);
    let loaded = subgroup_lane % SUBGROUP_SIZE * WORDS;
{% for q in range(quads) %}
    let rows{{ q }} = task.row + {{ 32 * q }}u + lane + vec4(0u, 1u, 2u, 3u) * WORKGROUP_SIZE;
    var largest{{ q }} = LOWEST;
    var total{{ q }} = ZEROS;
    {% for t in range(depth) %}
    var query{{ q }}_{{ t }} = ZEROS;
    {% endfor %}
{% endfor %}
{{ declare_sums(quads * columns) }}

    // Each round moves the terms up and loads the four before them, which keeps the code short.
    for (var remaining = div_ceil(p.depth, 4u); remaining > 0u; remaining--) {
{% for q in range(quads) %}
    {% for t in range(4, depth) | reverse %}
        query{{ q }}_{{ t }} = query{{ q }}_{{ t - 4 }};
    {% endfor %}
    {% for t in range(4) %}
        {
            let term = 4u * remaining - {{ 4 - t }}u;
            let at = element_at(task.query, 0u, min(term, p.depth - 1u)) + own_rows(rows{{ q }}) * task.query.row_stride;
            query{{ q }}_{{ t }} = select(ZEROS, vec4(query[at.x], query[at.y], query[at.z], query[at.w]) * p.query_scale, term < p.depth);
        }
    {% endfor %}
{% endfor %}
    }

    for (var first = p.keys.start; first < task.keys_end; first += KEYS) {
{% for k in range(keys) %}
        let key_at{{ k }} = element_at(task.key, min(first + {{ k }}u, task.keys_end - 1u), 0u);
        let value_at{{ k }} = element_at(task.value, min(first + {{ k }}u, task.keys_end - 1u), 0u);
    {% for q in range(quads) %}
        var product{{ q }}_{{ k }} = ZEROS;
    {% endfor %}
{% endfor %}
{% for start in range(0, depth, band) %}
        if {{ start }}u < p.depth {
    {% for k in range(keys) %}
            let terms{{ k }} = load_key(task.key, key_at{{ k }}, {{ start }}u + loaded, p.depth);
    {% endfor %}
    {% for pair in range(0, keys, 2) %}{% for t in range(band) %}{% for k in range(pair, pair + 2) %}
            let term{{ t }}_{{ k }} = {{ broadcast("terms" ~ k, t) }};
        {% for q in range(quads) %}
            product{{ q }}_{{ k }} = fma(query{{ q }}_{{ start + t }}, term{{ t }}_{{ k }}, product{{ q }}_{{ k }});
        {% endfor %}
    {% endfor %}{% endfor %}{% endfor %}
        }
{% endfor %}

{% for q in range(quads) %}
        let before{{ q }} = largest{{ q }};
    {% for k in range(keys) %}
        let scores{{ q }}_{{ k }} = scores_of(task, rows{{ q }}, first + {{ k }}u, product{{ q }}_{{ k }});
        largest{{ q }} = max(largest{{ q }}, finite_or_lowest(scores{{ q }}_{{ k }}));
    {% endfor %}
        let factor{{ q }} = rescaling(before{{ q }}, largest{{ q }});
    {% for k in range(keys) %}
        let weights{{ q }}_{{ k }} = weights_of(scores{{ q }}_{{ k }}, largest{{ q }});
    {% endfor %}
        total{{ q }} = fma(total{{ q }}, factor{{ q }}, weights{{ q }}_0{% for k in range(1, keys) %} + weights{{ q }}_{{ k }}{% endfor %});
{% endfor %}

{% for start in range(0, columns, band) %}
        if {{ start }}u < own_columns {
    {% for k in range(keys) %}
            let some{{ k }} = load_value(task.value, value_at{{ k }}, task.column + {{ start }}u + loaded, p.columns.end);
            let values{{ k }} = select(vec2(0.0), some{{ k }}, first + {{ k }}u < task.keys_end);
    {% endfor %}
    {% for c in range(band) %}
            {
        {% for k in range(keys) %}
                let value{{ k }} = {{ broadcast("values" ~ k, c) }};
        {% endfor %}
        {% for q in range(quads) %}
                {{ sum((start + c) * quads + q) }} = {% for k in range(keys) | reverse %}fma(weights{{ q }}_{{ k }}, value{{ k }}, {% endfor %}{{ sum((start + c) * quads + q) }} * factor{{ q }}{{ ")" * keys }};
        {% endfor %}
            }
    {% endfor %}
        }
{% endfor %}
    }

    let destination = matrix_of(p.output, p.output_stack, task.batch);
{% for q in range(quads) %}
    let factors{{ q }} = join_launches(task, rows{{ q }}, largest{{ q }}, total{{ q }});
{% endfor %}
    for (var i = 0u; i < own_columns; i++) {
{% for q in range(quads) %}
        finish(destination, rows{{ q }}, task.column + i, factors{{ q }}, {{ sum_of_round("i", quads, q) }});
{% endfor %}
{{ next_round(quads * columns, quads) }}
    }
}

// The weight gradient on cooperative matrices: rows are channels, columns are terms, and the sums
// run over one part's pixels.

{% include "conv/masked.wgsl" %}
{% include "conv/weight_gradient.wgsl" %}

// Neighbouring lanes fetch neighbouring pixels.
{% macro prepare() %}
    let first_term = p.terms.start + workgroup.x * BLOCK;
    let channel = p.channels.start + workgroup.y * BLOCK;
    let part = p.parts.start + workgroup.z % len(p.parts);
    let group = p.groups.start + workgroup.z / len(p.parts);
    let a_place = vec2(lane % CHUNK, lane / CHUNK);
    let a_step = vec2(0u, WORKGROUP_SIZE / CHUNK);
    let b_place = a_place;
    let b_step = a_step;
    {% for i in range(2048 // workgroup_size) %}
    let offset{{ i }} = channel_offset(group, channel + a_place.y + {{ i }}u * a_step.y);
    let term{{ i }} = term_at(group, first_term + b_place.y + {{ i }}u * b_step.y);
    {% endfor %}
    let radix = vec2(len(p.columns), len(p.rows));
    let round_digits = digits_of(CHUNK, radix);
    let pixels = share_of(part, CHUNK);
    let depth = pixels.y;
    var cursor = digits_of(pixels.x + a_place.x, radix);
{% endmacro %}

{% macro begin_round(done) %}
        let live = {{ done }} + a_place.x < depth;
        let pixel = pixel_at(cursor, live);
        cursor = advance(cursor, round_digits, radix);
{% endmacro %}

{% macro value(x, i) -%}
    {% if x == "a" -%}
        select(0.0, gradient[pixel.gradient_at + offset{{ i }}], live)
    {%- else -%}
        input_under(pixel, term{{ i }})
    {%- endif %}
{%- endmacro %}

{% macro store(sums) %}
            let own_term = first_term + columns.x;
            if (channel + row < p.channels.end) & (own_term < p.terms.end) {
                let count = div_ceil(p.terms.end - own_term, BLOCK / 4u);
                add_sums(at4(p.sums, part, group, channel + row, own_term), BLOCK / 4u, count, {{ sums }});
            }
{% endmacro %}

{% include "shared/cooperative.wgsl" %}

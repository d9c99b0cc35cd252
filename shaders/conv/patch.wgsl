// The depthwise kernels work on squares of 4 by 4 outputs, whose inputs overlap.

{% include "conv/masked.wgsl" %}

const TAPS = vec2({{ taps_x }}u, {{ taps_y }}u);
const STRIDE = {{ stride }}u;

// Loads row `i` of the square's inputs from `corner` on, and names the four that tap column `s`
// meets `quad{i}_{s}`. Only the box from `low`, of `count` cells, may be read.
{% macro load_row(i) %}
    let count{{ i }} = select(0u, count.x, corner.y + {{ i }}u - low.y < count.y);
    {% for j in range(3 * stride + taps_x) %}
    let in{{ i }}_{{ j }} = input_or_zero(
        plane_at + (corner.y + {{ i }}u) * p.input.strides.w + corner.x + {{ j }}u,
        corner.x + {{ j }}u - low.x < count{{ i }},
    );
    {% endfor %}
    {% for s in range(taps_x) %}
    let quad{{ i }}_{{ s }} = vec4({% for j in range(4) %}in{{ i }}_{{ j * stride + s }}, {% endfor %});
    {% endfor %}
{% endmacro %}

// The inputs under this launch's rows and columns, as (low, count).
fn readable_box() -> vec4<u32> {
    let start = p.origin + vec2(p.columns.start, p.rows.start) * STRIDE;
    let end = p.origin + (vec2(p.columns.end, p.rows.end) - 1u) * STRIDE + TAPS;
    let low = max(vec2<i32>(start), vec2(0));
    let high = max(min(vec2<i32>(end), vec2<i32>(p.input_size)), low);
    return vec4(vec2<u32>(low), vec2<u32>(high - low));
}


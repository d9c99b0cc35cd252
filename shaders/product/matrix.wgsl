// The product on cooperative matrices.

{% include "product/operands.wgsl" %}

// Neighbouring lanes fetch neighbouring addresses, along whichever axis an operand is contiguous.
{% macro prepare() %}
    let task = task_of(workgroup, BLOCK, BLOCK);
    let depth = task.depth;
    let epilogue = epilogue_of(task.part, task.batch);
    {% for x, line, span in [["a", "row", "rows"], ["b", "column", "columns"]] %}
    let {{ x }}_along_terms = task.{{ x }}.column_stride == 1u;
    let {{ x }}_place = select(vec2(lane / BLOCK, lane % BLOCK), vec2(lane % CHUNK, lane / CHUNK), {{ x }}_along_terms);
    let {{ x }}_step = select(vec2(WORKGROUP_SIZE / BLOCK, 0u), vec2(0u, WORKGROUP_SIZE / CHUNK), {{ x }}_along_terms);
    let {{ x }}_corner = vec2(task.start, task.{{ line }});
    let {{ x }}_last = vec2(task.start + depth, p.{{ span }}.end) - 1u;
    {% endfor %}
{% endmacro %}

{% macro begin_round(done) %}
    {% for x in ["a", "b"] %}
        let {{ x }}_first = {{ x }}_corner + {{ x }}_place + vec2({{ done }}, 0u);
    {% endfor %}
{% endmacro %}

{% macro value(x, i) -%}
    {{ x }}_or_zero(task.{{ x }}, {{ x }}_first + {{ i }}u * {{ x }}_step, {{ x }}_last)
{%- endmacro %}

// `place` is (term, line). A line past the last stands in for that one; its sums are not stored.
{% for x in ["a", "b"] %}
fn {{ x }}_or_zero(operand: Matrix, place: vec2<u32>, last: vec2<u32>) -> f32 {
    let own = min(place, last);
    return select(0.0, {{ x }}[element_at(operand, own.y, own.x)], place.x <= last.x);
}
{% endfor %}

{% macro store(sums) %}
            if (task.row + row < p.rows.end) & (task.column + columns.x < p.columns.end) {
                finish(epilogue, task.row + row, task.column + columns, {{ sums }});
            }
{% endmacro %}

{% include "shared/cooperative.wgsl" %}

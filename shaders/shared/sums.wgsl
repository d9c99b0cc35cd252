// The sums of a direct kernel, in fours. They are variables, or with `in_place` an array, which the
// epilogue must index by a variable: only then do they stay in a CPU's memory and change there.

{% macro declare_sums(count) %}
    {% if in_place %}
    var own_sums = array<vec4<f32>, {{ count }}>();
    {% else %}{% for i in range(count) %}
    var own_sum{{ i }} = vec4(0.0);
    {% endfor %}{% endif %}
{% endmacro %}

{% macro sum(i) -%}
    {% if in_place %}own_sums[{{ i }}]{% else %}own_sum{{ i }}{% endif %}
{%- endmacro %}

// The `i`th sum of a round, in a loop that takes `step` of them in each and ends it by `next_round`.
{% macro sum_of_round(round, step, i) -%}
    {% if in_place %}own_sums[{{ round }} * {{ step }}u + {{ i }}u]{% else %}own_sum{{ i }}{% endif %}
{%- endmacro %}

{% macro next_round(count, step) %}
    {% if not in_place %}{% for i in range(step, count) %}
        own_sum{{ i - step }} = own_sum{{ i }};
    {% endfor %}{% endif %}
{% endmacro %}

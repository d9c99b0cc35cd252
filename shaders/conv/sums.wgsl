// The sums of a direct kernel, in fours. A GPU keeps them in registers. A CPU keeps them in an array,
// which its epilogue must index by a variable: only then do they stay in memory and change in place.

{% macro declare_sums(count) %}
    {% if subgroup_size > 1 %}
    var own_sums: array<vec4<f32>, {{ count }}>;
    {% else %}{% for i in range(count) %}
    var own_sum{{ i }}: vec4<f32>;
    {% endfor %}{% endif %}
{% endmacro %}

{% macro sum(i) -%}
    {% if subgroup_size > 1 %}own_sums[{{ i }}]{% else %}own_sum{{ i }}{% endif %}
{%- endmacro %}

// Applies several functions in a row to up to four broadcast inputs, and stores only the last result.
//
// Values are numbered: the inputs from 0, the other numbers from 4, and the results from 16. Link
// `i` applies `function{i}` to the three values that `operands{i}` names in two decimal digits each.

{% set families = [
    ["basic", basic], ["piecewise", piecewise], ["arithmetic", arithmetic],
    ["curves", curves], ["activations", activations], ["special", special],
] %}
{% for family, functions in families %}
    {% for name in functions %}
const {{ name }} = {{ loop.index0 }}u;
    {% endfor %}
    {% include "elementwise/" ~ family ~ ".wgsl" %}
{% endfor %}
{% include "elementwise/parts.wgsl" %}

{% set names = ["a", "b", "c", "d"][:inputs] %}
{% set functions = [function0, function1, function2, function3, function4, function5, function6, function7] | select("defined") | list %}
{% set operands = [operands0, operands1, operands2, operands3, operands4, operands5, operands6, operands7] %}
struct Params {
    d0: Span,
    d1: Span,
    d2: Span,
    d3: Span,
{% for name in names %}
    {{ name }}: Window,
{% endfor %}
    output: Window,
    starts: array<vec4<u32>, 4>,
    shifts: array<vec4<u32>, 4>,
    output_starts: vec4<u32>,
    // Which inputs are tensors, and the bits of the first 16 values that are not.
    is_tensor: vec4<u32>,
    numbers: array<vec4<u32>, 4>,
    along: vec4<u32>,
    least_strips: u32,
}

{% for name in names %}
@group(0) @binding({{ loop.index0 }}) var<storage, read> {{ name }}: array<u32>;
{% endfor %}
@group(0) @binding(4) var<storage, read_write> output: array<u32>;

// One invocation computes one strip.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let strip = strip_of(id.x, tile_starts(), tile_ends());
    if strip.end == 0u {
        return;
    }
{% for name in names %}{% set i = loop.index0 %}
    let line{{ i }} = line_in(p.{{ name }}, p.starts[{{ i }}], p.shifts[{{ i }}], strip.origin);
    let varies{{ i }} = (p.is_tensor[{{ i }}] != 0u) & (line{{ i }}.step != 0u);
    var value{{ i }} = Words(p.numbers[0][{{ i }}]);
    if (p.is_tensor[{{ i }}] != 0u) & !varies{{ i }} {
        value{{ i }} = Words({{ name }}[line{{ i }}.start]);
    }
{% endfor %}
{% for i in range(4, 16) %}
    let varies{{ i }} = false;
    let value{{ i }} = Words(p.numbers[{{ i // 4 }}][{{ i % 4 }}]);
{% endfor %}
{% for function in functions %}
    var value{{ 16 + loop.index0 }} = Words(0u);
{% endfor %}
    let output_line = line_in(p.output, p.output_starts, vec4(0u), strip.origin);

    for (var first = strip.first; first < strip.end; first += 4u * strip.spacing) {
        let positions = positions_from(strip, first);
{% for name in names %}
        if varies{{ loop.index0 }} {
            let at = indices_on(line{{ loop.index0 }}, positions);
            value{{ loop.index0 }} = Words({{ name }}[at.x], {{ name }}[at.y], {{ name }}[at.z], {{ name }}[at.w]);
        }
{% endfor %}
{% for function in functions %}
    {% set i, digits = 16 + loop.index0, operands[loop.index0] %}
    {% set x, y, z = digits // 10000, digits // 100 % 100, digits % 100 %}
    {% for family, members in families if function[0] in members %}
        let varies{{ i }} = varies{{ x }} | varies{{ y }} | varies{{ z }};
        // A costly function of what is broadcast along the line is worked out only once.
        {% if family not in ["basic", "piecewise"] %}if varies{{ i }} | (first == strip.first) {% endif %}{
            // With the unknown zero, no compiler can regroup across links, so each rounds as it would alone.
            value{{ i }} = compute_{{ family }}({{ function[0] }}, value{{ x }}, value{{ y }}, value{{ z }}, value{{ z }}) | Words(p.output.zero);
        }
    {% endfor %}
{% endfor %}
        let at = indices_on(output_line, positions);
{% for lane in ["x", "y", "z", "w"] %}
        output[at.{{ lane }}] = value{{ 15 + functions | length }}.{{ lane }};
{% endfor %}
    }
}

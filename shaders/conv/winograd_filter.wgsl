{% include "conv/filter.wgsl" %}
{% include "conv/winograd.wgsl" %}

// One invocation transforms one 3 by 3 filter, and packs its 36 values as 36 groups of a
// 1 by 1 correlation.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let slot = take_from(&index, p.slots);
    let line = take_from(&index, p.lines);
    let chunk = take_from(&index, p.steps);
    let block = take_from(&index, p.blocks);
    if index != 0u {
        return;
    }

    let k = block * p.block + slot;
    let c = chunk * p.chunk + line;
{% for r in range(3) %}
    let row{{ r }} = transform_filter(vec3(
    {% for s in range(3) %}
        filter_value(0u, k, c, vec2(0u), vec2({{ s }}u, {{ r }}u)),
    {% endfor %}
    ));
{% endfor %}
{% for j in range(6) %}
    let column{{ j }} = transform_filter(vec3(row0[{{ j }}], row1[{{ j }}], row2[{{ j }}]));
    {% for i in range(6) %}
    packed[at5(p.packed, {{ 6 * i + j }}u, block, chunk, line, slot)] = column{{ j }}[{{ i }}];
    {% endfor %}
{% endfor %}
}

{% include "conv/masked.wgsl" %}
{% include "conv/weight_gradient.wgsl" %}
{% include "shared/sums.wgsl" %}

{% set loads = block * round // subgroup_size %}
const WORKGROUP_SIZE = {{ workgroup_size }}u;
const BLOCK = {{ block }}u;
const TERMS = 4u;
const ROUND = {{ round }}u;

// Every lane needs the same gradients; see `direct` for why they may be shared by broadcast.
// They are numbered by channel, then by pixel of the round.
{% macro gradient_value(i) -%}
    {% if subgroup_size > 1 %}subgroupBroadcast(g{{ i // subgroup_size }}, {{ i % subgroup_size }}u){% else %}g{{ i }}{% endif %}
{%- endmacro %}

// One invocation sums BLOCK channels of TERMS terms over one part, ROUND pixels at a time.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
{% if subgroup_size > 1 %}
    @builtin(subgroup_invocation_id) subgroup_lane: u32,
{% endif %}
) {
    let first_term = p.terms.start + workgroup.x * TERMS * WORKGROUP_SIZE + lane;
    let channel = p.channels.start + workgroup.y * BLOCK;
    let part = p.parts.start + workgroup.z % len(p.parts);
    let group = p.groups.start + workgroup.z / len(p.parts);
{% for j in range(4) %}
    let term{{ j }} = term_at(group, first_term + {{ j }}u * WORKGROUP_SIZE);
{% endfor %}
{% if subgroup_size > 1 %}
    let own = subgroup_lane % {{ subgroup_size }}u;
    {% for i in range(loads) %}
    let offset{{ i }} = channel_offset(group, channel + ({{ i * subgroup_size }}u + own) / ROUND);
    {% endfor %}
{% endif %}

{{ declare_sums(block) }}
    let radix = vec2(len(p.columns), len(p.rows));
    let pixels = share_of(part, ROUND);
    var cursor = digits_of(pixels.x, radix);
    for (var done = 0u; done < pixels.y; done += ROUND) {
{% for u in range(round) %}
        let pixel{{ u }} = pixel_at(cursor, done + {{ u }}u < pixels.y);
        let quad{{ u }} = vec4({% for j in range(4) %}input_under(pixel{{ u }}, term{{ j }}), {% endfor %});
        cursor = advance(cursor, vec3(1u, 0u, 0u), radix);
{% endfor %}
{% if subgroup_size > 1 %}
        var own_at = pixel0.gradient_at;
    {% for u in range(1, round) %}
        own_at = select(own_at, pixel{{ u }}.gradient_at, own % ROUND == {{ u }}u);
    {% endfor %}
    {% for i in range(loads) %}
        let g{{ i }} = gradient[own_at + offset{{ i }}];
    {% endfor %}
{% else %}
    {% for i in range(loads) %}
        let g{{ i }} = gradient[pixel{{ i % round }}.gradient_at + channel_offset(group, channel + {{ i // round }}u)];
    {% endfor %}
{% endif %}
{% for k in range(block) %}
        {{ sum(k) }} = {% for u in range(round) | reverse %}fma(vec4({{ gradient_value(k * round + u) }}), quad{{ u }}, {% endfor %}{{ sum(k) }}{{ ")" * round }};
{% endfor %}
    }
{% if in_place %}
    // The variable index that `sums.wgsl` asks for.
    own_sums[0].x = own_sums[p.sums.zero].x;
{% endif %}

    for (var j = 0u; j < TERMS && first_term + j * WORKGROUP_SIZE < p.terms.end; j++) {
        let at = at4(p.sums, part, group, channel, first_term + j * WORKGROUP_SIZE);
{% for first in range(0, block, 4) %}
        if channel + {{ first }}u < p.channels.end {
            let own = vec4({% for k in range(first, first + 4) %}{{ sum(k) }}[j], {% endfor %});
            add_sums(at + {{ first }}u * p.sums.strides.z, p.sums.strides.z, p.channels.end - channel - {{ first }}u, own);
        }
{% endfor %}
    }
}

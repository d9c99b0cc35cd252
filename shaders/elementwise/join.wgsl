// Copies up to four inputs into their own ranges of one dimension of the output.

{% include "elementwise/parts.wgsl" %}

{% set names = ["a", "b", "c", "d"] %}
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
    along: vec4<u32>,
    // 1 in the dimension of the ranges, and where each input's starts and ends.
    across: vec4<u32>,
    lows: vec4<u32>,
    highs: vec4<u32>,
    least_strips: u32,
}

{% for name in names %}
@group(0) @binding({{ loop.index0 }}) var<storage, read> {{ name }}: array<u32>;
{% endfor %}
@group(0) @binding(4) var<storage, read_write> output: array<u32>;

// One invocation copies one strip. The inputs take the workgroups in turn, as many as each needs.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let is_across = p.across == vec4(1u);
    let lows = max(p.lows, vec4(dot(tile_starts(), p.across)));
    let highs = max(min(p.highs, vec4(dot(tile_ends(), p.across))), lows);
    var group = workgroup.x;
    var input = 0u;
{% for i in range(3) %}
    {
        let counts = strip_counts(select(tile_ends() - tile_starts(), vec4(highs[{{ i }}] - lows[{{ i }}]), is_across));
        let groups = div_ceil(counts.x * counts.y * counts.z * counts.w, WORKGROUP_SIZE);
        let is_later = (input == {{ i }}u) & (group >= groups);
        group -= select(0u, groups, is_later);
        input += u32(is_later);
    }
{% endfor %}
    let is_own = vec4(input) == vec4(0u, 1u, 2u, 3u);
    let own = vec4<u32>(is_own);
    let starts = select(tile_starts(), vec4(dot(lows, own)), is_across);
    let ends = select(tile_ends(), vec4(dot(highs, own)), is_across);
    let strip = strip_of(group * WORKGROUP_SIZE + lane, starts, ends);
    let strides = {% for name in names %}p.{{ name }}.strides * own[{{ loop.index0 }}] + {% endfor %}vec4(0u);
    let base = dot(vec4({% for name in names %}p.{{ name }}.base, {% endfor %}), own);
    let line = line_in(Window(strides, base, 0u), p.starts[input], p.shifts[input], strip.origin);
    let output_line = line_in(p.output, vec4(0u), vec4(0u), strip.origin);

    for (var first = strip.first; first < strip.end; first += 4u * strip.spacing) {
        let positions = positions_from(strip, first);
        let read = indices_on(line, positions);
        var bits = vec4(0u);
{% for name in names %}
        if is_own[{{ loop.index0 }}] {
            bits = vec4({{ name }}[read.x], {{ name }}[read.y], {{ name }}[read.z], {{ name }}[read.w]);
        }
{% endfor %}
        let at = indices_on(output_line, positions);
{% for lane in ["x", "y", "z", "w"] %}
        output[at.{{ lane }}] = bits.{{ lane }};
{% endfor %}
    }
}

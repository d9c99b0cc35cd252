{% include "conv/masked.wgsl" %}
{% include "conv/weight_gradient.wgsl" %}
{% include "conv/half.wgsl" %}

{% set fetches = 128 // block %}
const BLOCK = {{ block }}u;
const ROUND = 8u;
const QUADS = BLOCK / 4u;
// Lanes form a square of this side, and each sums 8 channels of 8 terms.
const SIDE = BLOCK / 8u;
const WORKGROUP_SIZE = SIDE * SIDE;

// One pixel of the round; a vector is four channels, or four terms. The reading lane has a
// dimension of its own, so that one bounds check serves all its reads.
struct Row {
    quads: array<array<vec4<{{ "f16" if half else "f32" }}>, SIDE>, 2>,
    // Keeps the lanes that fill one column of the tile in different banks.
    spare: vec4<{{ "f16" if half else "f32" }}>,
}

var<workgroup> gradient_tile: array<Row, ROUND>;
var<workgroup> input_tile: array<Row, ROUND>;

// Neighbouring lanes fetch neighbouring pixels. This is for the round after `done` pixels.
{% macro fetch(done) %}
        let pixel = pixel_at(cursor, {{ done }} + own_pixel < pixels.y);
    {% for i in range(fetches) %}
        let gradients{{ i }} = vec4({% for j in range(4) %}gradient[pixel.gradient_at + offset{{ i }}_{{ j }}], {% endfor %});
        let inputs{{ i }} = vec4({% for j in range(4) %}input_under(pixel, term{{ i }}_{{ j }}), {% endfor %});
    {% endfor %}
        cursor = advance(cursor, round_digits, radix);
{% endmacro %}

{% macro deposit() %}
    {% for i in range(fetches) %}
        gradient_tile[own_pixel].quads[quad{{ i }} / SIDE][quad{{ i }} % SIDE] = {{ "to_half" if half else "" }}(gradients{{ i }});
        input_tile[own_pixel].quads[quad{{ i }} / SIDE][quad{{ i }} % SIDE] = {{ "to_half" if half else "" }}(inputs{{ i }});
    {% endfor %}
{% endmacro %}

// Implicit GEMM: one workgroup sums BLOCK channels of BLOCK terms over one part.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let first_term = p.terms.start + workgroup.x * BLOCK;
    let channel = p.channels.start + workgroup.y * BLOCK;
    let part = p.parts.start + workgroup.z % len(p.parts);
    let group = p.groups.start + workgroup.z / len(p.parts);
    let term_lane = lane % SIDE;
    let channel_lane = lane / SIDE % SIDE;

    let own_pixel = lane % ROUND;
{% for i in range(fetches) %}
    let quad{{ i }} = (lane / ROUND + {{ i }}u * WORKGROUP_SIZE / ROUND) % QUADS;
    {% for j in range(4) %}
    let offset{{ i }}_{{ j }} = channel_offset(group, channel + 4u * quad{{ i }} + {{ j }}u);
    let term{{ i }}_{{ j }} = term_at(group, first_term + 4u * quad{{ i }} + {{ j }}u);
    {% endfor %}
{% endfor %}
    let radix = vec2(len(p.columns), len(p.rows));
    let round_digits = digits_of(ROUND, radix);
    let pixels = share_of(part, ROUND);
    var cursor = digits_of(pixels.x + own_pixel, radix);
    if pixels.y > 0u {
{{ fetch("0u") }}
{{ deposit() }}
    }

{% for k in range(8) %}{% for q in range(2) %}
    var sum{{ k }}_{{ q }} = vec4(0.0);
{% endfor %}{% endfor %}
    for (var done = 0u; done < pixels.y; done += ROUND) {
        workgroupBarrier();
{{ fetch("done + ROUND") }}
{% for u in range(8) %}
    {% for q in range(2) %}
        let g{{ u }}_{{ q }} = vec4<f32>(gradient_tile[{{ u }}].quads[{{ q }}][channel_lane]);
        let x{{ u }}_{{ q }} = vec4<f32>(input_tile[{{ u }}].quads[{{ q }}][term_lane]);
    {% endfor %}
    {% for k in range(8) %}{% for q in range(2) %}
        sum{{ k }}_{{ q }} = fma(vec4(g{{ u }}_{{ k // 4 }}[{{ k % 4 }}]), x{{ u }}_{{ q }}, sum{{ k }}_{{ q }});
    {% endfor %}{% endfor %}
{% endfor %}
        workgroupBarrier();
{{ deposit() }}
    }

    // Each round writes the first channel's sums and moves the others up.
    for (var k = 0u; k < 8u; k++) {
        let own_channel = channel + 4u * (k / 4u * SIDE + channel_lane) + k % 4u;
{% for q in range(2) %}
        let own_term{{ q }} = first_term + 4u * ({{ q }}u * SIDE + term_lane);
        if own_channel < p.channels.end && own_term{{ q }} < p.terms.end {
            add_sums(at4(p.sums, part, group, own_channel, own_term{{ q }}), 1u, p.terms.end - own_term{{ q }}, sum0_{{ q }});
        }
    {% for k in range(1, 8) %}
        sum{{ k - 1 }}_{{ q }} = sum{{ k }}_{{ q }};
    {% endfor %}
{% endfor %}
    }
}

{% include "conv/masked.wgsl" %}
{% include "conv/correlation.wgsl" %}
{% include "conv/epilogue.wgsl" %}
{% include "conv/half.wgsl" %}

{% set own_pixels = 8 if block > 32 else 4 %}
{% set own_quads = block // own_pixels // 4 %}
{% set fetches = 2 * block // pixels %}
{% set stored = "to_half" if half else "" %}
{% set Stored = "vec4<f16>" if half else "vec4<f32>" %}
@group(0) @binding(1) var<storage, read> weights: array<vec4<f32>>;

const BLOCK = {{ block }}u;
const PIXELS = {{ pixels }}u;
const CHUNK = 8u;
const OWN_PIXELS = {{ own_pixels }}u;
// Lanes form a grid of PIXEL_LANES by CHANNEL_LANES.
const PIXEL_LANES = PIXELS / OWN_PIXELS;
const CHANNEL_LANES = OWN_PIXELS;
const QUADS = BLOCK / 4u;

// With `half` these hold f16, which halves their traffic; the sums stay f32.
// Two steps each: one is multiplied while the next arrives.
// A weight vector is four output channels, and an input vector four input channels of one pixel.
// The reading lane has a dimension of its own, so that one bounds check serves all its reads.
var<workgroup> weight_tile: array<array<array<{{ Stored }}, CHANNEL_LANES>, CHUNK * QUADS / CHANNEL_LANES>, 2>;
var<workgroup> input_tile: array<array<array<array<{{ Stored }}, PIXEL_LANES>, OWN_PIXELS>, 2>, 2>;

// Each lane fetches its own pixel's inputs for the step at `cursor`, and its part of the weights.
{% macro fetch() %}
        let at = corner + cursor.xy * p.dilation;
        let present = fetched.live & all(at < p.input_size);
        let channel_count = min(CHUNK, p.input_channels - cursor.z * CHUNK);
        let input_at = select(0u, image_at + cursor.z * CHUNK * p.input.strides.z + at.y * p.input.strides.w + at.x, present);
        let channel_stride = select(0u, p.input.strides.z, present);
    {% for c in range(8) %}
        let in{{ c }} = input[input_at + min({{ c }}u, channel_count - 1u) * channel_stride];
    {% endfor %}
    {% for i in range(fetches) %}
        let w{{ i }} = weights[weights_at + {{ i }}u * PIXELS];
    {% endfor %}
{% endmacro %}

{% macro deposit() %}
    {% for h in range(2) %}
        input_tile[side][{{ h }}][lane / PIXEL_LANES][pixel_lane] = {{ stored }}(vec4(
        {% for c in range(4 * h, 4 * h + 4) %}
            select(0.0, in{{ c }}, present & ({{ c }}u < channel_count)),
        {% endfor %}
        ));
    {% endfor %}
    {% for i in range(fetches) %}
        weight_tile[side][({{ i }}u * PIXELS + lane) / CHANNEL_LANES][lane % CHANNEL_LANES] = {{ stored }}(w{{ i }}{{ " * p.gain" if half else "" }});
    {% endfor %}
{% endmacro %}

// Implicit GEMM: one workgroup computes BLOCK channels of PIXELS pixels.
@compute @workgroup_size(PIXELS)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let channel = p.channels.start + workgroup.x * BLOCK;
    let group = p.groups.start + workgroup.z;
    let pixel_lane = lane % PIXEL_LANES;
    let channel_lane = lane / PIXEL_LANES % CHANNEL_LANES;

    let fetched = pixel_at(workgroup.y * PIXELS + lane);
    let corner = p.origin + fetched.position * p.stride;
    let image_at = input_origin(fetched.image, group);
    var weights_at = at4(p.weights, group, channel / BLOCK, p.steps.start, lane);
    var cursor = digits_of(p.steps.start, p.runs);
    var side = 0u;
    if len(p.steps) > 0u {
{{ fetch() }}
{{ deposit() }}
    }

{% for q in range(own_quads) %}
    let k{{ q }} = channel + 4u * ({{ q }}u * CHANNEL_LANES + channel_lane);
    let start{{ q }} = vec4({% for j in range(4) %}start_of(group, k{{ q }} + {{ j }}u), {% endfor %});
    {% for i in range(own_pixels) %}
    var sum{{ i }}_{{ q }} = start{{ q }};
    {% endfor %}
{% endfor %}
    for (var remaining = len(p.steps); remaining > 0u; remaining--) {
        workgroupBarrier();
        // The last round fetches its own step again, which needs no branch.
        let more = u32(remaining > 1u);
        cursor = advance(cursor, vec3(more, 0u, 0u), p.runs);
        weights_at += more * p.weights.strides.z;
{{ fetch() }}
{% for h in range(2) %}
    {% for i in range(own_pixels) %}
        let x{{ h }}_{{ i }} = vec4<f32>(input_tile[side][{{ h }}][{{ i }}][pixel_lane]);
    {% endfor %}
    {% for c in range(4) %}{% for q in range(own_quads) %}
        let w{{ h }}_{{ c }}_{{ q }} = vec4<f32>(weight_tile[side][{{ (4 * h + c) * own_quads + q }}][channel_lane]);
        {% for i in range(own_pixels) %}
        sum{{ i }}_{{ q }} = fma(w{{ h }}_{{ c }}_{{ q }}, vec4(x{{ h }}_{{ i }}[{{ c }}]), sum{{ i }}_{{ q }});
        {% endfor %}
    {% endfor %}{% endfor %}
{% endfor %}
        side ^= 1u;
{{ deposit() }}
    }

    // Each round writes the first pixel's sums and moves the others up, which keeps the code short.
    for (var i = 0u; i < OWN_PIXELS; i++) {
        let own = pixel_at(workgroup.y * PIXELS + i * PIXEL_LANES + pixel_lane);
{% set is_rolled = smooth is defined and own_quads > 2 %}
{% if is_rolled %}
        // So do the channels, since FXC is slow on many copies of a smooth activation.
        for (var k = k0; own.live && k < min(p.channels.end, channel + BLOCK); k += 4u * CHANNEL_LANES) {
            finish(locate(own.image, group, k, own.position), next_channel(), p.channels.end - k, sum0_0);
    {% for q in range(1, own_quads) %}
            sum0_{{ q - 1 }} = sum0_{{ q }};
    {% endfor %}
        }
{% endif %}
{% for q in range(own_quads) %}
    {% if not is_rolled %}
        if own.live && k{{ q }} < p.channels.end {
            finish(locate(own.image, group, k{{ q }}, own.position), next_channel(), p.channels.end - k{{ q }}, sum0_{{ q }});
        }
    {% endif %}
    {% for i in range(1, own_pixels) %}
        sum{{ i - 1 }}_{{ q }} = sum{{ i }}_{{ q }};
    {% endfor %}
{% endfor %}
    }
}

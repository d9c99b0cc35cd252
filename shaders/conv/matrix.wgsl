{% include "conv/masked.wgsl" %}
{% include "conv/correlation.wgsl" %}
{% include "conv/epilogue.wgsl" %}
{% include "conv/half.wgsl" %}

{% set fragments = 32 // side %}
@group(0) @binding(1) var<storage, read> weights: array<vec4<f32>>;

const WORKGROUP_SIZE = {{ workgroup_size }}u;
const BLOCK = 64u;
const PIXELS = 64u;
const CHUNK = 32u;
const SIDE = {{ side }}u;
// Spare values at the end of each row keep a fragment's rows in different banks.
const ROW = 72u;

alias Weights = coop_mat{{ side }}x{{ side }}<f16, A>;
alias Inputs = coop_mat{{ side }}x{{ side }}<f16, B>;
alias Sums = coop_mat{{ side }}x{{ side }}<f32, C>;

// A cooperative load or store checks only its first address, so each goes through these, which
// hold all that it can reach. The tiles have a row for each input channel of the step.
var<workgroup> weight_tile: array<f16, CHUNK * ROW>;
var<workgroup> input_tile: array<f16, CHUNK * ROW>;
var<workgroup> finished: array<f32, 4u * SIDE * SIDE>;

// Implicit GEMM on cooperative matrices, in f16 with f32 sums. One workgroup computes BLOCK
// channels of PIXELS pixels, and each of four subgroups a quarter of them. More subgroups
// would repeat that work, and fewer give NaN, from which the host learns the WORKGROUP_SIZE that makes four.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(num_subgroups) subgroups: u32,
) {
    let channel = p.channels.start + workgroup.x * BLOCK;
    let group = p.groups.start + workgroup.z;
    let quarter = subgroup % 4u;
    let weights_from = quarter / 2u * 32u;
    let inputs_from = quarter % 2u * 32u;

    let fetched = pixel_at(workgroup.y * PIXELS + lane % PIXELS);
    let corner = p.origin + fetched.position * p.stride;
    let image_at = input_origin(fetched.image, group);
    var weights_at = at4(p.weights, group, channel / BLOCK, p.steps.start, 0u);
    var cursor = digits_of(p.steps.start, p.runs);
{% for m in range(fragments) %}{% for n in range(fragments) %}
    var sums{{ m }}_{{ n }} = Sums();
{% endfor %}{% endfor %}
    for (var remaining = len(p.steps); remaining > 0u; remaining--) {
        let at = corner + cursor.xy * p.dilation;
        let count = select(0u, p.input_channels, fetched.live & all(at < p.input_size));
        let pixel_from = image_at + at.y * p.input.strides.w + at.x;
{% for i in range(512 // workgroup_size) %}
        {
            let quad = {{ i }}u * WORKGROUP_SIZE + lane;
            let row = quad / PIXELS * 4u;
            let c = cursor.z * CHUNK + row;
            let inputs = to_half(vec4(
    {% for j in range(4) %}
                input_or_zero(pixel_from + (c + {{ j }}u) * p.input.strides.z, c + {{ j }}u < count),
    {% endfor %}
            ));
            let own_weights = to_half(weights[weights_at + quad] * p.gain);
    {% for j in range(4) %}
            input_tile[(row + {{ j }}u) * ROW + lane % PIXELS] = inputs[{{ j }}];
            weight_tile[quad / 16u * ROW + quad % 16u * 4u + {{ j }}u] = own_weights[{{ j }}];
    {% endfor %}
        }
{% endfor %}
        workgroupBarrier();
        for (var c = 0u; c < CHUNK; c += SIDE) {
{% for f in range(fragments) %}
            let a{{ f }} = coopLoad<Weights>(&weight_tile[c * ROW + weights_from + {{ f }}u * SIDE], ROW);
            let b{{ f }} = coopLoadT<Inputs>(&input_tile[c * ROW + inputs_from + {{ f }}u * SIDE], ROW);
{% endfor %}
{% for m in range(fragments) %}{% for n in range(fragments) %}
            sums{{ m }}_{{ n }} = coopMultiplyAdd(a{{ m }}, b{{ n }}, sums{{ m }}_{{ n }});
{% endfor %}{% endfor %}
        }
        workgroupBarrier();
        weights_at += p.weights.strides.z;
        cursor = advance(cursor, vec3(1u, 0u, 0u), p.runs);
    }

    // Each round writes every quarter's first fragment, and moves the others up.
    for (var f = 0u; f < {{ fragments * fragments }}u; f++) {
        coopStoreT(sums0_0, &finished[quarter * SIDE * SIDE], SIDE);
        workgroupBarrier();
        for (var quad = lane; quad < SIDE * SIDE; quad += WORKGROUP_SIZE) {
            var index = quad;
            let column = take(&index, SIDE);
            let row = 4u * take(&index, SIDE / 4u);
            let own = pixel_at(workgroup.y * PIXELS + index % 2u * 32u + f % {{ fragments }}u * SIDE + column);
            let k = channel + index / 2u * 32u + f / {{ fragments }}u * SIDE + row;
            if own.live && k < p.channels.end {
                let first = (index * SIDE + row) * SIDE + column;
                let sums = vec4({% for j in range(4) %}finished[first + {{ j }}u * SIDE] + start_of(group, k + {{ j }}u), {% endfor %});
                let bits = select(bitcast<vec4<u32>>(sums), vec4(0x7fc00000u), subgroups < 4u);
                finish(locate(own.image, group, k, own.position), next_channel(), p.channels.end - k, bitcast<vec4<f32>>(bits));
            }
        }
        workgroupBarrier();
{% for f in range(1, fragments * fragments) %}
        sums{{ (f - 1) // fragments }}_{{ (f - 1) % fragments }} = sums{{ f // fragments }}_{{ f % fragments }};
{% endfor %}
    }
}

{% include "shared/order.wgsl" %}
{% include "axis/exponential.wgsl" %}
{% include "axis/member.wgsl" %}

struct Params {
    outer: Span,
    runs: Span,
    inner: Span,
    teams: TeamShape,
    input: Window,
    input_rest: Window,
    largest: Window,
    rest: Window,
    total: Window,
    output: Window,
    // 1 if the inputs are the `largest` and the `rest` of shorter runs.
    merges: u32,
    // 1 if each run is a whole line, whose softmax is wanted in place of the other three results.
    has_output: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read> input_rest: array<f32>;
@group(0) @binding(2) var<storage, read_write> largest: array<u32>;
@group(0) @binding(3) var<storage, read_write> rest: array<f32>;
@group(0) @binding(4) var<storage, read_write> total: array<f32>;
@group(0) @binding(5) var<storage, read_write> output: array<u32>;

fn order_at(member: Member, i: u32) -> i32 {
    return order_of(input[at(p.input, member, i)]);
}

// Whether the value ties with the largest, and its other terms. Beside the largest's own term of 1,
// small terms would lose their digits.
fn terms_at(member: Member, best: i32, i: u32) -> vec2<f32> {
    let bits = input[at(p.input, member, i)];
    let ties = order_of(bits) == best;
    var weight = f32(!ties);
    if p.merges != 0u {
        weight += input_rest[at(p.input_rest, member, i)];
    }
    return vec2(f32(ties), weight * relative_exp(bitcast<f32>(bits), bitcast<f32>(bits_of(best))));
}

{{ team_join("team_best", "i32", "max") }}
{{ team_addition("vec2<f32>") }}

// One team finds the largest value of one run, and sums exp(value - largest) over the others.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let member = member_of(id.x, p.outer, p.runs, p.inner);
    var best = BELOW_ALL;
    {{ fold("best", "max", "order_at") }}
    best = team_best(member.team, best);
    var sums = vec2(0.0);
    {{ fold("sums", "add", "terms_at", "member, best") }}
    sums = team_sum(member.team, sums);
    let others = max(sums.x - 1.0, 0.0) + sums.y;
    let sum = opaque(1.0 + opaque(others, p.input.zero), p.input.zero);

    if p.has_output != 0u {
        let peak = bitcast<f32>(bits_of(best));
        for (var i = member.first; i < member.end; i += team_lanes()) {
            let probability = softmax_of(bitcast<f32>(input[at(p.input, member, i)]), peak, sum);
            output[at(p.output, member, i)] = select(NAN_BITS, bitcast<u32>(probability), is_finite(peak));
        }
    } else if member.leads {
        largest[at(p.largest, member, member.run)] = bits_of(best);
        rest[at(p.rest, member, member.run)] = others;
        total[at(p.total, member, member.run)] = sum;
    }
}

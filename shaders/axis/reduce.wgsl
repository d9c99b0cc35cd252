{% include "shared/checked.wgsl" %}
{% include "axis/member.wgsl" %}
{% include "axis/rank.wgsl" %}

struct Params {
    outer: Span,
    runs: Span,
    inner: Span,
    teams: TeamShape,
    input: Window,
    other: Window,
    output: Window,
    divisor: f32,
    is_integer: u32,
    is_smallest: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read> other: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<u32>;

{% if function == "extreme" %}
fn term(member: Member, i: u32) -> i32 {
    return rank_of(input[at(p.input, member, i)]);
}

fn reduced(member: Member) -> u32 {
    var best = lowest_rank();
    {{ fold("best", "max", "term") }}
    return value_of(team_best(member.team, best));
}

{{ team_join("team_best", "i32", "max") }}
{% elif function == "product" %}
// A product's team is one invocation: interleaved factors may overflow where running ones do not.
fn reduced(member: Member) -> u32 {
    var product = select(bitcast<u32>(1.0), 1u, p.is_integer != 0u);
    for (var i = member.start; i < member.end; i++) {
        let factor = input[at(p.input, member, i)];
        if p.is_integer == 0u {
            product = bitcast<u32>(bitcast<f32>(product) * bitcast<f32>(factor));
        } else {
            if products_overflow(vec4(product), vec4(factor)).x {
                report_operands(product, factor);
            }
            product *= factor;
        }
    }
    return product;
}
{% elif function == "integer_sum" %}
// In 64 bits, low word first, so that the order does not decide whether the sum overflows.
fn term(member: Member, i: u32) -> vec2<u32> {
    let low = input[at(p.input, member, i)];
    return vec2(low, 0u - (low >> 31u));
}

fn add(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return a + b + vec2(0u, u32(a.x + b.x < a.x));
}

fn reduced(member: Member) -> u32 {
    var sum = vec2(0u);
    {{ fold("sum", "add", "term") }}
    sum = team_sum(member.team, sum);
    if sum.y != 0u - (sum.x >> 31u) {
        atomicStore(&status[0], 1u);
    }
    return sum.x;
}

{{ team_join("team_sum", "vec2<u32>", "add") }}
{% else %}
fn term(member: Member, i: u32) -> f32 {
    let value = bitcast<f32>(input[at(p.input, member, i)]);
{% if function == "sum" %}
    return value;
{% elif function == "dot" %}
    return value * other[at(p.other, member, i)];
{% endif %}
}

fn reduced(member: Member) -> u32 {
    var sum = 0.0;
    {{ fold("sum", "add", "term") }}
    sum = team_sum(member.team, sum);
    if member.leads & (p.divisor != 1.0) {
        sum = rounded_quotient(sum, p.divisor, p.output.zero);
    }
    return bitcast<u32>(sum);
}

{{ team_addition("f32") }}
{% endif %}

// One team reduces one run of one line.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let member = member_of(id.x, p.outer, p.runs, p.inner);
    let result = reduced(member);
    if member.leads {
        output[at(p.output, member, member.run)] = result;
    }
}

{% include "shared/checked.wgsl" %}
{% include "axis/member.wgsl" %}
{% include "scan/element.wgsl" %}

struct Params {
    outer: Span,
    runs: Span,
    inner: Span,
    teams: TeamShape,
    input: Window,
    carries: Window,
    sums: Window,
    total: Window,
    is_inclusive: u32,
    has_total: u32,
}

@group(0) @binding(0) var<storage, read> input: array<Element>;
@group(0) @binding(1) var<storage, read> carries: array<Element>;
@group(0) @binding(2) var<storage, read_write> sums: array<Element>;
@group(0) @binding(3) var<storage, read_write> total: array<Element>;

// `sum` is that of the run before position `i`. It is kept apart from the carry, beside which small
// floats would be lost one by one.
fn store(member: Member, i: u32, carry: Element, sum: Element, value: Element) {
{% if element == "i32" %}
    if sums_overflow(vec4(carry + sum), vec4(value)).x {
        report_operands(carry + sum, value);
    }
{% endif %}
    sums[at(p.sums, member, i)] = carry + select(sum, sum + value, p.is_inclusive != 0u);
}

{% if coalesced %}
{{ team_scan("Element") }}
{% endif %}

// One team scans one run, and adds the sum of all earlier runs. The top of the tree is a single
// run, which has no carry and may give the total.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let member = member_of(id.x, p.outer, p.runs, p.inner);
    var carry = Element(0);
    if (p.teams.len > p.teams.run) & (member.start < member.end) {
        carry = carries[at(p.carries, member, member.run)];
    }
    var sum = Element(0);
{% if coalesced %}
    // In each round a lane takes four consecutive positions.
    let round_len = 4u << p.teams.lane_bits;
    for (var done = 0u; done < min(p.teams.len, p.teams.run); done += round_len) {
        let first = member.start + done + 4u * member.team.lane;
{% for k in range(4) %}
        var value{{ k }} = Element(0);
        if first + {{ k }}u < member.end {
            value{{ k }} = input[at(p.input, member, first + {{ k }}u)];
        }
{% endfor %}
        let round = team_sums(member.team, value0 + value1 + value2 + value3);
        var before = sum + round.before;
{% for k in range(4) %}
        if first + {{ k }}u < member.end {
            store(member, first + {{ k }}u, carry, before, value{{ k }});
        }
        before += value{{ k }};
{% endfor %}
        sum += round.total;
    }
{% else %}
    for (var i = member.start; i < member.end; i++) {
        let value = input[at(p.input, member, i)];
        store(member, i, carry, sum, value);
        sum += value;
    }
{% endif %}
    if member.leads & (p.has_total != 0u) {
        total[at(p.total, member, member.run)] = sum;
    }
}

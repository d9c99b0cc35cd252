{% include "axis/member.wgsl" %}
{% include "scan/element.wgsl" %}

struct Params {
    outer: Span,
    runs: Span,
    inner: Span,
    teams: TeamShape,
    input: Window,
    totals: Window,
}

@group(0) @binding(0) var<storage, read> input: array<Element>;
@group(0) @binding(1) var<storage, read_write> totals: array<Element>;

fn term(member: Member, i: u32) -> Element {
    return input[at(p.input, member, i)];
}

{{ team_addition("Element") }}

// One team adds up one run.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let member = member_of(id.x, p.outer, p.runs, p.inner);
    var sum = Element(0);
    {{ fold("sum", "add", "term") }}
    sum = team_sum(member.team, sum);
    if member.leads {
        totals[at(p.totals, member, member.run)] = sum;
    }
}

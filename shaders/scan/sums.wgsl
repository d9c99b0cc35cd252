{% include "shared/checked.wgsl" %}
{% include "scan/element.wgsl" %}

struct Params {
    outer: Span,
    runs: Span,
    inner: Span,
    input: Window,
    carries: Window,
    sums: Window,
    total: Window,
    len: u32,
    is_inclusive: u32,
    has_total: u32,
}

@group(0) @binding(0) var<storage, read> input: array<Element>;
@group(0) @binding(1) var<storage, read> carries: array<Element>;
@group(0) @binding(2) var<storage, read_write> sums: array<Element>;
@group(0) @binding(3) var<storage, read_write> total: array<Element>;

// One invocation scans one run of RUN values, and adds the sum of all earlier runs. The top of the
// tree is a single run, which has no carry and may give the total.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let inner = take_from(&index, p.inner);
    let run = take_from(&index, p.runs);
    if index >= len(p.outer) {
        return;
    }
    let outer = p.outer.start + index;
    var carry = Element();
    if p.len > RUN {
        carry = carries[at3(p.carries, outer, run, inner)];
    }
    // Kept apart from the carry, beside which small floats would be lost one by one.
    var sum = Element();
    for (var i = run * RUN; i < min(run * RUN + RUN, p.len); i++) {
        let value = input[at3(p.input, outer, i, inner)];
{% if element == "i32" %}
        if sums_overflow(vec4(carry + sum), vec4(value)).x {
            report_operands(carry + sum, value);
        }
{% endif %}
        sums[at3(p.sums, outer, i, inner)] = carry + select(sum, sum + value, p.is_inclusive != 0u);
        sum += value;
    }
    if p.has_total != 0u {
        total[at3(p.total, outer, run, inner)] = sum;
    }
}

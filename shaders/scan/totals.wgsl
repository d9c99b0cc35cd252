{% include "scan/element.wgsl" %}

struct Params {
    outer: Span,
    runs: Span,
    inner: Span,
    input: Window,
    totals: Window,
    len: u32,
}

@group(0) @binding(0) var<storage, read> input: array<Element>;
@group(0) @binding(1) var<storage, read_write> totals: array<Element>;

// One invocation adds up one run of RUN values.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let inner = take_from(&index, p.inner);
    let run = take_from(&index, p.runs);
    if index >= len(p.outer) {
        return;
    }
    let outer = p.outer.start + index;
    var sum = Element();
    for (var i = run * RUN; i < min(run * RUN + RUN, p.len); i++) {
        sum += input[at3(p.input, outer, i, inner)];
    }
    totals[at3(p.totals, outer, run, inner)] = sum;
}

struct Params {
    runs: Span,
    input: Window,
    totals: Window,
    len: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read_write> totals: array<u32>;

const RUN = {{ run }}u;

// One invocation adds up one run of RUN values.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let run = p.runs.start + id.x;
    if run >= p.runs.end {
        return;
    }
    var sum = 0u;
    for (var i = run * RUN; i < min(run * RUN + RUN, p.len); i++) {
        sum += input[at1(p.input, i)];
    }
    totals[at1(p.totals, run)] = sum;
}

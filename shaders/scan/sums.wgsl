struct Params {
    runs: Span,
    input: Window,
    carries: Window,
    sums: Window,
    total: Window,
    len: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read> carries: array<u32>;
@group(0) @binding(2) var<storage, read_write> sums: array<u32>;
@group(0) @binding(3) var<storage, read_write> total: array<u32>;

const RUN = {{ run }}u;

// One invocation scans one run of RUN values, starting from the sum of all earlier runs. The top
// of the tree is a single run, which has no carry and gives the total.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let run = p.runs.start + id.x;
    if run >= p.runs.end {
        return;
    }
    var sum = 0u;
    if p.len > RUN {
        sum = carries[at1(p.carries, run)];
    }
    for (var i = run * RUN; i < min(run * RUN + RUN, p.len); i++) {
        sums[at1(p.sums, i)] = sum;
        sum += input[at1(p.input, i)];
    }
    if p.len <= RUN {
        total[at1(p.total, 0u)] = sum;
    }
}

{% include "sort/tally.wgsl" %}

struct Params {
    runs: Span,
    keys: Window,
    counts: Window,
    len: u32,
    shift: u32,
}

@group(0) @binding(0) var<storage, read> keys: array<u32>;
@group(0) @binding(1) var<storage, read_write> counts: array<u32>;

// One invocation counts how often each digit occurs in one run of keys.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let run = p.runs.start + id.x;
    if run >= p.runs.end {
        return;
    }
    var tally = Tally();
    for (var i = run * RUN; i < min(run * RUN + RUN, p.len); i++) {
        tally += one_of(digit_of(keys[at1(p.keys, i)]));
    }
    for (var digit = 0u; digit < DIGITS; digit++) {
        counts[at2(p.counts, digit, run)] = count_of(tally, digit);
    }
}

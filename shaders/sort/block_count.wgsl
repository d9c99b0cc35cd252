{% include "sort/digit.wgsl" %}

struct Params {
    runs: Span,
    keys: Window,
    counts: Window,
    len: u32,
    run: u32,
    shift: u32,
}

@group(0) @binding(0) var<storage, read> keys: array<u32>;
@group(0) @binding(1) var<storage, read_write> counts: array<u32>;

const WORKGROUP_SIZE = 64u;

// Even and odd threads count apart, so that fewer meet at one word.
var<workgroup> tally: array<atomic<u32>, 2u * DIGITS>;

// One workgroup counts how often each digit occurs in one run of keys.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let run = p.runs.start + group.x;
    if thread < 2u * DIGITS {
        atomicStore(&tally[thread], 0u);
    }
    workgroupBarrier();
    for (var i = run * p.run + thread; i < min(run * p.run + p.run, p.len); i += WORKGROUP_SIZE) {
        atomicAdd(&tally[2u * digit_of(keys[at1(p.keys, i)]) + thread % 2u], 1u);
    }
    workgroupBarrier();
    if thread < DIGITS {
        counts[at2(p.counts, thread, run)] = atomicLoad(&tally[2u * thread]) + atomicLoad(&tally[2u * thread + 1u]);
    }
}

{% include "axis/rank.wgsl" %}

struct Params {
    outer: Span,
    runs: Span,
    inner: Span,
    input: Window,
    origins: Window,
    output: Window,
    positions: Window,
    len: u32,
    is_integer: u32,
    is_smallest: u32,
    last_wins: u32,
    has_origins: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
// Where each input lay along the axis, if it is the winner of an earlier run.
@group(0) @binding(1) var<storage, read> origins: array<u32>;
@group(0) @binding(2) var<storage, read_write> output: array<u32>;
@group(0) @binding(3) var<storage, read_write> positions: array<u32>;

const RUN = {{ run }}u;

// One invocation finds the winner among up to RUN consecutive positions along the axis.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let inner = take_from(&index, p.inner);
    let run = take_from(&index, p.runs);
    if index >= len(p.outer) {
        return;
    }
    let outer = p.outer.start + index;

    var best = lowest_rank();
    var position = run * RUN;
    for (var i = run * RUN; i < min(run * RUN + RUN, p.len); i++) {
        let rank = rank_of(input[at3(p.input, outer, i, inner)]);
        position = select(position, i, (rank > best) | ((rank == best) & (p.last_wins != 0u)));
        best = max(best, rank);
    }
    if p.has_origins != 0u {
        position = origins[at3(p.origins, outer, position, inner)];
    }
    output[at3(p.output, outer, run, inner)] = value_of(best);
    positions[at3(p.positions, outer, run, inner)] = position;
}

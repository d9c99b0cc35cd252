{% include "top_k/key.wgsl" %}

struct Params {
    rows: Span,
    ranks: Span,
    input: Window,
    picks: Window,
    len: u32,
    is_float: u32,
    flip: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read_write> picks: array<u32>;

// One invocation goes through one row once for each rank, for the best after the last pick.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = p.rows.start + id.x;
    if row >= p.rows.end {
        return;
    }
    // What is left has a key above `floor`, or that key and a column from `next` on.
    var floor = 0u;
    var next = 0u;
    if p.ranks.start > 0u {
        let column = picks[at2(p.picks, row, p.ranks.start - 1u)] - row * p.len;
        floor = key_of(input[at2(p.input, row, column)]);
        next = column + 1u;
    }
    for (var rank = p.ranks.start; rank < p.ranks.end; rank++) {
        var best = 0xffffffffu;
        var winner = 0u;
        // Backwards, so that the lowest column wins a tie.
        for (var end = p.len; end > 0u; end--) {
            let key = key_of(input[at2(p.input, row, end - 1u)]);
            let wins = (key <= best) & ((key > floor) | ((key == floor) & (end > next)));
            best = select(best, key, wins);
            winner = select(winner, end - 1u, wins);
        }
        picks[at2(p.picks, row, rank)] = row * p.len + winner;
        floor = best;
        next = winner + 1u;
    }
}

{% include "top_k/key.wgsl" %}

struct Params {
    rows: Span,
    runs: Span,
    input: Window,
    cutoffs: Window,
{% if collect %}
    ranks: Span,
    starts: Window,
    row_starts: Window,
    keys: Window,
    picks: Window,
{% else %}
    counts: Window,
{% endif %}
    len: u32,
    is_float: u32,
    flip: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read> cutoffs: array<vec2<u32>>;
{% if collect %}
// The scan of the counts, and the first entry of each row of it.
@group(0) @binding(2) var<storage, read> starts: array<u32>;
@group(0) @binding(3) var<storage, read> row_starts: array<u32>;
@group(0) @binding(4) var<storage, read_write> keys: array<u32>;
@group(0) @binding(5) var<storage, read_write> picks: array<u32>;
{% else %}
@group(0) @binding(2) var<storage, read_write> counts: array<u32>;
{% endif %}

const RUN = {{ run }}u;

// One invocation counts the keys of one run that are below the cutoff, and those at it. Or, from
// the scan of those counts, it collects them: all below the cutoff, and then as many as fit.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let run = take_from(&index, p.runs);
    if index >= len(p.rows) {
        return;
    }
    let row = p.rows.start + index;
    let cutoff = cutoffs[at1(p.cutoffs, row)].x;
    var seen = vec2(0u);
{% if collect %}
    seen = vec2(starts[at3(p.starts, row, 0u, run)], starts[at3(p.starts, row, 1u, run)]);
    seen -= row_starts[at2(p.row_starts, row, 0u)];
{% endif %}
    for (var column = run * RUN; column < min(run * RUN + RUN, p.len); column++) {
        let key = key_of(input[at2(p.input, row, column)]);
{% if collect %}
        let rank = select(seen.y, seen.x, key < cutoff);
        if (key <= cutoff) & (rank - p.ranks.start < len(p.ranks)) {
            keys[at2(p.keys, row, rank)] = key;
            picks[at2(p.picks, row, rank)] = row * p.len + column;
        }
{% endif %}
        seen += vec2(u32(key < cutoff), u32(key == cutoff));
    }
{% if not collect %}
    counts[at3(p.counts, row, 0u, run)] = seen.x;
    counts[at3(p.counts, row, 1u, run)] = seen.y;
{% endif %}
}

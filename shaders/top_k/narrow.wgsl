struct Params {
    rows: Span,
    counts: Window,
    cutoffs: Window,
    shift: u32,
    k: u32,
}

@group(0) @binding(0) var<storage, read_write> counts: array<u32>;
// The bytes found so far of each row's last pick, and how many keys are below them.
@group(0) @binding(1) var<storage, read_write> cutoffs: array<vec2<u32>>;

// One invocation finds the next byte of one row's cutoff, and clears the counts for the next.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = p.rows.start + id.x;
    if row >= p.rows.end {
        return;
    }
    let old = cutoffs[at1(p.cutoffs, row)];
    var cutoff = old;
    var below = old.y;
    for (var byte = 0u; byte < 256u; byte++) {
        cutoff = select(cutoff, vec2(old.x | (byte << p.shift), below), below < p.k);
        below += counts[at2(p.counts, row, byte)];
        counts[at2(p.counts, row, byte)] = 0u;
    }
    cutoffs[at1(p.cutoffs, row)] = cutoff;
}

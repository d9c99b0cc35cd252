// A vertex's entries are consecutive, and it may have one for every pixel. So they are summed as
// a tree: a term of level 0 is an entry, and a term of the next level is the sum of an aligned run
// of RUN terms. From each level, a vertex takes the terms that are all its own and in no such run.

// Where each vertex's entries start, or whether each run of entries is unbroken.
@group(0) @binding(0) var<storage, read> bounds: array<u32>;

const RUN = {{ run }}u;

// The terms of a vertex or a run are x..y and z..w.
fn terms_of(row: u32, level: u32) -> vec4<u32> {
    if p.into_vertices == 0u {
        var count = RUN;
        if level == 0u {
            // No vertex will take a run that is broken.
            count *= bounds[at1(p.bounds, row)];
        }
        return row * RUN + vec4(0u, count, count, count);
    }
    let shift = level * firstTrailingBit(RUN);
    let start = (bounds[at1(p.bounds, row)] + (1u << shift) - 1u) >> shift;
    let end = max(start, bounds[at1(p.bounds, row + 1u)] >> shift);
    let head_end = min(div_ceil(start, RUN) * RUN, end);
    return vec4(start, head_end, max(end / RUN * RUN, head_end), end);
}

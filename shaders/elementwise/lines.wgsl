// Dividing a box of four dimensions among invocations. Each takes a strip of up to PER_INVOCATION
// elements of one line, four at a time. The strips of a workgroup interleave, and cover a block of
// consecutive elements. `Params` has the tile in `d0` to `d3`, and `along`, which is 1 in the
// dimension of the lines.

{% include "shared/strips.wgsl" %}

const WORKGROUP_SIZE = 64u;

struct Strip {
    // The coordinates of its line, with 0 in the line's own dimension.
    origin: vec4<u32>,
    // Its positions on that line. A spare invocation has none.
    first: u32,
    end: u32,
    spacing: u32,
}

fn tile_starts() -> vec4<u32> {
    return vec4(p.d0.start, p.d1.start, p.d2.start, p.d3.start);
}

fn tile_ends() -> vec4<u32> {
    return vec4(p.d0.end, p.d1.end, p.d2.end, p.d3.end);
}

// As `take`, but most shapes merge into so few dimensions that they need no slow division.
fn peel(index: ptr<function, u32>, count: u32) -> u32 {
    var coordinate = 0u;
    if count != 1u {
        if *index < count {
            coordinate = *index;
            *index = 0u;
        } else {
            coordinate = take(index, count);
        }
    }
    return coordinate;
}

// The strips along each dimension of a box.
fn strip_counts(sizes: vec4<u32>) -> vec4<u32> {
    return select(sizes, vec4(spacing_of(Span(0u, dot(sizes, p.along)))), p.along == vec4(1u));
}

fn strip_of(invocation: u32, starts: vec4<u32>, ends: vec4<u32>) -> Strip {
    let counts = strip_counts(ends - starts);
    var index = invocation;
    let w = peel(&index, counts.w);
    let z = peel(&index, counts.z);
    let y = peel(&index, counts.y);
    let place = vec4(index, y, z, w);
    let strip = dot(place, p.along);
    let block = strip / WORKGROUP_SIZE * WORKGROUP_SIZE;
    let low = dot(starts, p.along) + block * PER_INVOCATION;
    let end = select(0u, min(dot(ends, p.along), low + WORKGROUP_SIZE * PER_INVOCATION), index < counts.x);
    let spacing = min(WORKGROUP_SIZE, dot(counts, p.along) - block);
    return Strip((starts + place) * (1u - p.along), low + strip - block, end, spacing);
}

// Four positions of a strip. Those past its end repeat the first.
fn positions_from(strip: Strip, first: u32) -> vec4<u32> {
    let ahead = first + vec4(0u, 1u, 2u, 3u) * strip.spacing;
    return select(vec4(first), ahead, ahead < vec4(strip.end));
}

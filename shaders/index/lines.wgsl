// Dividing an output `[outer, places, inner]`, so that what an invocation looks up for its
// place serves it for several lines. A line is a pair (outer, inner).

const EACH = {{ each }}u;

// Up to EACH lines at one place: `first`, `first + step` and so on, while `has_line`.
struct Lines {
    place: u32,
    first: vec2<u32>,
    step: vec2<u32>,
}

fn lines_of(invocation: u32) -> Lines {
    let along_outer = p.along_outer != 0u;
    let across = select(div_ceil(len(p.inner), EACH), len(p.inner), along_outer);
    var index = invocation;
    let inner = p.inner.start + take(&index, across);
    let place = take_from(&index, p.places);
    let outer = p.outer.start + index * select(1u, EACH, along_outer);
    return Lines(place, vec2(outer, inner), select(vec2(0u, across), vec2(1u, 0u), along_outer));
}

fn has_line(line: vec2<u32>) -> bool {
    return all(line < vec2(p.outer.end, p.inner.end));
}


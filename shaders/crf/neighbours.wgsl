struct Params {
    vertices: Span,
    shard: Span,
    keys: Window,
    candidates: Window,
    neighbours: Window,
    // For each word of a key: what a step along this axis adds, and what is added besides if
    // the step takes the remainder from 0 to its highest value.
    step: array<vec4<u32>, 2>,
    wrap: array<vec4<u32>, 2>,
    words: u32,
    corners: u32,
    first: u32,
}

// Both are the vertices' keys, which rise. The last word is the most significant.
@group(0) @binding(0) var<storage, read> keys: array<u32>;
@group(0) @binding(1) var<storage, read> candidates: array<u32>;
@group(0) @binding(2) var<storage, read_write> neighbours: array<u32>;

const MISSING = 0xffffffffu;

// One invocation looks for one vertex's neighbour on one side, by bisection.
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let vertex = p.vertices.start + id.x / 2u;
    let side = id.x % 2u;
    if vertex >= p.vertices.end {
        return;
    }
    let remainder = keys[at2(p.keys, vertex, 0u)] & 7u;
    let wraps = remainder == side * (p.corners - 1u);
    let top = p.words - 1u;
    let wanted_top = word_beside(vertex, side, wraps, top);

    var found = MISSING;
    var low = p.shard.start;
    var high = p.shard.end;
    while low < high {
        let middle = low + (high - low) / 2u;
        var wanted = wanted_top;
        var met = candidates[at2(p.candidates, middle, top)];
        for (var word = top; (word > 0u) & (met == wanted); word--) {
            wanted = word_beside(vertex, side, wraps, word - 1u);
            met = candidates[at2(p.candidates, middle, word - 1u)];
        }
        found = select(found, middle, met == wanted);
        low = select(low, middle + 1u, met <= wanted);
        high = select(high, middle, met >= wanted);
    }
    if (found != MISSING) | (p.first != 0u) {
        neighbours[at2(p.neighbours, vertex, side)] = found;
    }
}

// One word of the key that the neighbour has, if it exists.
fn word_beside(vertex: u32, side: u32, wraps: bool, word: u32) -> u32 {
    let change = p.step[word / 4u][word % 4u] + select(0u, p.wrap[word / 4u][word % 4u], wraps);
    return keys[at2(p.keys, vertex, word)] + select(change, 0u - change, side == 1u);
}

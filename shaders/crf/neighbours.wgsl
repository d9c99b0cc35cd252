struct Params {
    vertices: Span,
    shard: Span,
    keys: Window,
    candidates: Window,
    ahead: Window,
    behind: Window,
    // For each word of a key: what a step along this axis adds, and what is added besides if
    // the step takes the remainder from 0 to its highest value.
    step: array<vec4<u32>, 5>,
    wrap: array<vec4<u32>, 5>,
    words: u32,
    remainder_mask: u32,
    // The most keys that can have the same top word.
    most_alike: u32,
}

// Both are the vertices' keys, which rise. The last word is the most significant.
@group(0) @binding(0) var<storage, read> keys: array<u32>;
@group(0) @binding(1) var<storage, read> candidates: array<u32>;
@group(0) @binding(2) var<storage, read_write> ahead: array<u32>;
@group(0) @binding(3) var<storage, read_write> behind: array<u32>;

// One invocation looks for the vertex one step ahead of its own, by bisection, and links the two.
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let vertex = p.vertices.start + id.x;
    if vertex >= p.vertices.end {
        return;
    }
    let wraps = (keys[at2(p.keys, vertex, 0u)] & p.remainder_mask) == 0u;
    let top = p.words - 1u;
    let wanted_top = word_ahead(vertex, wraps, top);

    // The top word alone leaves few keys. The first that can match is `low` or the next.
    var low = p.shard.start;
    for (var count = len(p.shard); count > 1u; count -= count / 2u) {
        let middle = low + count / 2u;
        low = select(low, middle, candidates[at2(p.candidates, middle, top)] < wanted_top);
    }
    var high = low + min(p.most_alike + 1u, p.shard.end - low);
    while low < high {
        let middle = low + (high - low) / 2u;
        var wanted = wanted_top;
        var met = candidates[at2(p.candidates, middle, top)];
        for (var word = top; (word > 0u) & (met == wanted); word--) {
            wanted = word_ahead(vertex, wraps, word - 1u);
            met = candidates[at2(p.candidates, middle, word - 1u)];
        }
        if met == wanted {
            ahead[at1(p.ahead, vertex)] = middle;
            behind[at1(p.behind, middle)] = vertex;
        }
        low = select(low, middle + 1u, met <= wanted);
        high = select(high, middle, met >= wanted);
    }
}

// One word of the key that the neighbour has, if it exists.
fn word_ahead(vertex: u32, wraps: bool, word: u32) -> u32 {
    let change = p.step[word / 4u][word % 4u] + select(0u, p.wrap[word / 4u][word % 4u], wraps);
    return keys[at2(p.keys, vertex, word)] + change;
}

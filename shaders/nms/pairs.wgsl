{% include "nms/candidate.wgsl" %}
{% if rotated %}
{% include "nms/rotated.wgsl" %}
{% else %}
{% include "nms/upright.wgsl" %}
{% endif %}

struct Params {
    words: Span,
    rows: Span,
    block: Span,
    candidates: Window,
    alive: Window,
    conflicts: Window,
{{ criterion }}
}

@group(0) @binding(0) var<storage, read> candidates: array<Candidate>;
@group(0) @binding(1) var<storage, read> alive: array<u32>;
@group(0) @binding(2) var<storage, read_write> conflicts: array<u32>;

// One invocation finds which of 32 boxes of a block an earlier one would suppress, as bits.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(workgroup_id) group: vec3<u32>) {
    let row = p.rows.start + id.x;
    if row >= p.rows.end {
        return;
    }
    let word = p.words.start + group.y;
    let place = p.block.start + row;
    let start = p.block.start + 32u * word;
    let end = min(start + 32u, p.block.end);
    var bits = 0u;
    if place < end && alive[at1(p.alive, place)] != 0u {
        let own = candidates[at1(p.candidates, place)];
        let own_reach = reach(own);
        for (var other = start; other < end; other++) {
            let at = at1(p.candidates, other);
            var near = (other > place) & meets(own_reach, candidates[at].hull);
{% if rotated %}
            near &= are_alike(own.size, candidates[at].size);
{% endif %}
{% if classes %}
            near &= candidates[at].category == own.category;
{% endif %}
            bits |= u32(near) << (other - start);
        }
        for (var near = bits; near != 0u; near &= near - 1u) {
            let bit = firstTrailingBit(near);
            if !suppresses(own, candidates[at1(p.candidates, start + bit)]) {
                bits ^= 1u << bit;
            }
        }
    }
    conflicts[at2(p.conflicts, word, row)] = bits;
}

{% include "nms/candidate.wgsl" %}

struct Params {
    block: Span,
    candidates: Window,
    conflicts: Window,
    alive: Window,
    kept: Window,
    kept_count: Window,
}

@group(0) @binding(0) var<storage, read> candidates: array<Candidate>;
@group(0) @binding(1) var<storage, read> conflicts: array<u32>;
@group(0) @binding(2) var<storage, read_write> alive: array<u32>;
@group(0) @binding(3) var<storage, read_write> kept: array<Candidate>;
@group(0) @binding(4) var<storage, read_write> kept_count: array<u32>;

const WORDS = {{ words }}u;

// The word that a turn settles. Turns alternate, so that one barrier is enough for each.
var<workgroup> settled_even: u32;
var<workgroup> settled_odd: u32;

// The one workgroup walks a block in order, and lists the boxes that nothing kept suppresses.
// Each invocation holds 32 boxes as the bits of a word.
@compute @workgroup_size(WORDS)
fn main(@builtin(local_invocation_index) word: u32) {
    let words = div_ceil(len(p.block), 32u);
    let start = p.block.start + 32u * word;
    let end = min(start + 32u, p.block.end);
    var live = 0u;
    for (var place = start; place < end; place++) {
        live |= alive[at1(p.alive, place)] << (place - start);
    }

    var kept_before = 0u;
    for (var turn = 0u; turn < words; turn++) {
        if word == turn {
            var waiting = live;
            while waiting != 0u {
                let bit = firstTrailingBit(waiting);
                live &= ~conflicts[at2(p.conflicts, word, 32u * word + bit)];
                waiting = live & (0xfffffffeu << bit);
            }
            if turn % 2u == 0u {
                settled_even = live;
            } else {
                settled_odd = live;
            }
        }
        workgroupBarrier();
        if turn < word && word < words {
            var waiting: u32;
            if turn % 2u == 0u {
                waiting = settled_even;
            } else {
                waiting = settled_odd;
            }
            kept_before += countOneBits(waiting);
            for (; waiting != 0u; waiting &= waiting - 1u) {
                live &= ~conflicts[at2(p.conflicts, word, 32u * turn + firstTrailingBit(waiting))];
            }
        }
    }

    for (var place = start; place < end; place++) {
        let is_kept = (live >> (place - start)) & 1u;
        alive[at1(p.alive, place)] = is_kept;
        if is_kept != 0u {
            kept[at1(p.kept, kept_before)] = candidates[at1(p.candidates, place)];
            kept_before++;
        }
    }
    if word == words - 1u {
        kept_count[at1(p.kept_count, 0u)] = kept_before;
    }
}

{% include "sort/digit.wgsl" %}

struct Params {
    runs: Span,
    places: Span,
    keys: Window,
    order: Window,
    starts: Window,
    sorted_keys: Window,
    sorted_order: Window,
    len: u32,
    // At most BLOCK.
    run: u32,
    shift: u32,
}

@group(0) @binding(0) var<storage, read> keys: array<u32>;
@group(0) @binding(1) var<storage, read> order: array<u32>;
@group(0) @binding(2) var<storage, read> starts: array<u32>;
@group(0) @binding(3) var<storage, read_write> sorted_keys: array<u32>;
@group(0) @binding(4) var<storage, read_write> sorted_order: array<u32>;

const WORKGROUP_SIZE = 64u;
const BLOCK = {{ block }}u;
const PIECE = BLOCK / WORKGROUP_SIZE;

// The padding of these two spreads a walk across their rows over all banks.
var<workgroup> block: array<u32, BLOCK + BLOCK / 32u>;
// By digit and thread: the keys in its piece, and then those in all earlier pieces.
var<workgroup> counts: array<u32, DIGITS * (WORKGROUP_SIZE + 1u)>;
var<workgroup> totals: array<u32, DIGITS>;
// By digit: its first rank in the run, and what turns its ranks into places.
var<workgroup> firsts: array<u32, DIGITS>;
var<workgroup> offsets: array<u32, DIGITS>;
// The key that has each rank.
var<workgroup> sources: array<u32, BLOCK>;

fn count_at(digit: u32, thread: u32) -> u32 {
    return digit * (WORKGROUP_SIZE + 1u) + thread;
}

// One workgroup sorts one run of keys by one digit, and then moves those whose places are this
// launch's. So neighbouring invocations write neighbouring words.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let run = p.runs.start + group.x;
    let start = run * p.run;
    let size = min(p.run, p.len - start);
    for (var i = thread; i < size; i += WORKGROUP_SIZE) {
        block[i + i / 32u] = keys[at1(p.keys, start + i)];
    }
    for (var digit = 0u; digit < DIGITS; digit++) {
        counts[count_at(digit, thread)] = 0u;
    }
    workgroupBarrier();

    let piece_end = min(thread * PIECE + PIECE, size);
    for (var i = thread * PIECE; i < piece_end; i++) {
        counts[count_at(digit_of(block[i + i / 32u]), thread)] += 1u;
    }
    workgroupBarrier();
    if thread < DIGITS {
        var sum = 0u;
        for (var piece = 0u; piece < WORKGROUP_SIZE; piece++) {
            let count = counts[count_at(thread, piece)];
            counts[count_at(thread, piece)] = sum;
            sum += count;
        }
        totals[thread] = sum;
    }
    workgroupBarrier();
    if thread < DIGITS {
        var first = 0u;
        for (var digit = 0u; digit < thread; digit++) {
            first += totals[digit];
        }
        firsts[thread] = first;
        offsets[thread] = starts[at2(p.starts, thread, run)] - first;
    }
    workgroupBarrier();
    for (var i = thread * PIECE; i < piece_end; i++) {
        let digit = digit_of(block[i + i / 32u]);
        let earlier = counts[count_at(digit, thread)];
        counts[count_at(digit, thread)] = earlier + 1u;
        sources[firsts[digit] + earlier] = i;
    }
    workgroupBarrier();

    for (var rank = thread; rank < size; rank += WORKGROUP_SIZE) {
        let i = sources[rank];
        let key = block[i + i / 32u];
        let place = offsets[digit_of(key)] + rank;
        var origin = start + i;
        if p.shift != 0u {
            origin = order[at1(p.order, start + i)];
        }
        if place - p.places.start < len(p.places) {
            sorted_keys[at1(p.sorted_keys, place)] = key;
            sorted_order[at1(p.sorted_order, place)] = origin;
        }
    }
}

{% include "shared/team.wgsl" %}
{% include "top_k/key.wgsl" %}

struct Params {
    rows: Span,
    segments: Span,
    input: Window,
    origins: Window,
    keys: Window,
    picks: Window,
    len: u32,
    segment_len: u32,
    k: u32,
    is_float: u32,
    flip: u32,
    has_origins: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
// Where each input lay at first, if it is a key that an earlier launch selected.
@group(0) @binding(1) var<storage, read> origins: array<u32>;
@group(0) @binding(2) var<storage, read_write> keys: array<u32>;
@group(0) @binding(3) var<storage, read_write> picks: array<u32>;

const NO_BYTE = 256u;

var<workgroup> counts: array<atomic<u32>, 256>;
// The sums of each 16 counts.
var<workgroup> subtotals: array<u32, 16>;
// The cutoff so far, how many keys at it are wanted, and 1 if those are all that there are.
var<workgroup> found: vec3<u32>;

fn team_lanes() -> u32 {
    return WORKGROUP_SIZE;
}

{{ team_scan("vec2<u32>") }}

fn key_at(row: u32, column: u32) -> u32 {
    return key_of(input[at2(p.input, row, column)]);
}

// Columns from `end` on repeat the last key.
fn keys_at(row: u32, columns: vec4<u32>, end: u32) -> vec4<u32> {
    let own = min(columns, vec4(end - 1u));
    return vec4(key_at(row, own.x), key_at(row, own.y), key_at(row, own.z), key_at(row, own.w));
}

// Counts the byte at `shift` of the keys whose higher bytes are the cutoff's. A streak of equal
// bytes takes one atomic, since a row may be nearly all of one value.
fn count_bytes(row: u32, first: u32, end: u32, cutoff: u32, shift: u32) {
    var last = NO_BYTE;
    var streak = 0u;
    for (var column = first; column < end; column += 4u * WORKGROUP_SIZE) {
        let columns = column + vec4(0u, 1u, 2u, 3u) * WORKGROUP_SIZE;
        let all_bytes = (keys_at(row, columns, end) ^ vec4(cutoff)) >> vec4(shift);
        let bytes = select(vec4(NO_BYTE), all_bytes, columns < vec4(end));
        if any(bytes < vec4(NO_BYTE)) {
{% for byte in ["bytes.x", "bytes.y", "bytes.z", "bytes.w"] %}
            if ({{ byte }} != last) & (last < NO_BYTE) {
                atomicAdd(&counts[last], streak);
            }
            streak = select(1u, streak + 1u, {{ byte }} == last);
            last = {{ byte }};
{% endfor %}
        }
    }
    if last < NO_BYTE {
        atomicAdd(&counts[last], streak);
    }
}

// `found`, with the byte at which the counts reach `wanted`.
fn narrowed(cutoff: u32, wanted: u32, shift: u32) -> vec3<u32> {
    var byte = 0u;
    var rest = wanted;
    for (; (byte < 240u) & (subtotals[byte / 16u] < rest); byte += 16u) {
        rest -= subtotals[byte / 16u];
    }
    for (; (byte < 255u) & (atomicLoad(&counts[byte]) < rest); byte++) {
        rest -= atomicLoad(&counts[byte]);
    }
    let is_settled = atomicLoad(&counts[byte]) == rest;
    let low_bytes = select(0u, (1u << shift) - 1u, is_settled);
    return vec3(cutoff | (byte << shift) | low_bytes, rest, u32(is_settled));
}

// One workgroup selects the lowest `k` keys of one segment of a row, and keeps them in their order.
// It finds the last of them, the cutoff, a byte at a time. Of the keys at it, the first are taken.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    var index = group.x;
    let segment = take_from(&index, p.segments);
    let row = p.rows.start + index;
    let start = segment * p.segment_len;
    let end = min(start + p.segment_len, p.len);

    var state = select(vec3(0u, p.k, 0u), vec3(0xffffffffu, p.k, 1u), end - start <= p.k);
    for (var done = 0u; done < 4u; done++) {
        let shift = 24u - 8u * done;
        let is_open = state.z == 0u;
        for (var byte = thread; is_open & (byte < 256u); byte += WORKGROUP_SIZE) {
            atomicStore(&counts[byte], 0u);
        }
        workgroupBarrier();
        if is_open {
            count_bytes(row, start + thread, end, state.x, shift);
        }
        workgroupBarrier();
        if is_open & (thread < 16u) {
            var sum = 0u;
            for (var i = 0u; i < 16u; i++) {
                sum += atomicLoad(&counts[16u * thread + (thread + i) % 16u]);
            }
            subtotals[thread] = sum;
        }
        workgroupBarrier();
        if is_open & (thread == 0u) {
            found = narrowed(state.x, state.y, shift);
        }
        workgroupBarrier();
        if is_open {
            state = found;
        }
    }

    // In each round a thread takes a piece of consecutive keys. Pairs count those (below, at) the cutoff.
    let cutoff = state.x;
    let piece = {{ "4u" if coalesced else "div_ceil(end - start, WORKGROUP_SIZE)" }};
    var earlier = vec2(0u);
    for (var round = start; round < end; round += piece * WORKGROUP_SIZE) {
        let first = round + thread * piece;
        let stop = min(first + piece, end);
        var own = vec2(0u);
        for (var column = first; column < stop; column += 4u) {
            let columns = column + vec4(0u, 1u, 2u, 3u);
            let four = keys_at(row, columns, stop);
            let counted = vec4<u32>(columns < vec4(stop));
            own += vec2(dot(counted, vec4<u32>(four < vec4(cutoff))), dot(counted, vec4<u32>(four == vec4(cutoff))));
        }
        let sums = team_sums(Team(thread, thread, 1u), own);
        var seen = earlier + sums.before;
        earlier += sums.total;
        let last = seen + own;
        let stop_rank = last.x + min(last.y, state.y);
        var rank = seen.x + min(seen.y, state.y);
        for (var column = first; (column < stop) & (rank < stop_rank); column++) {
            let key = key_at(row, column);
            if (key < cutoff) | ((key == cutoff) & (seen.y < state.y)) {
                var origin = row * p.len + column;
                if p.has_origins != 0u {
                    origin = origins[at2(p.origins, row, column)];
                }
                keys[at2(p.keys, row, segment * p.k + rank)] = key;
                picks[at2(p.picks, row, segment * p.k + rank)] = origin;
                rank++;
            }
            seen.y += u32(key == cutoff);
        }
    }
}

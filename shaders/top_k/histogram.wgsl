{% include "top_k/key.wgsl" %}

struct Params {
    rows: Span,
    columns: Span,
    input: Window,
    cutoffs: Window,
    counts: Window,
    shift: u32,
    is_float: u32,
    flip: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read> cutoffs: array<vec2<u32>>;
@group(0) @binding(2) var<storage, read_write> counts: array<atomic<u32>>;

const WORKGROUP_SIZE = 64u;
const BLOCK = {{ block }}u;

var<workgroup> tally: array<atomic<u32>, 256>;

// One workgroup counts the next byte of those keys of one block whose higher bytes are the cutoff's.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    var index = group.x;
    let start = p.columns.start + BLOCK * take(&index, div_ceil(len(p.columns), BLOCK));
    let row = p.rows.start + index;
    for (var byte = thread; byte < 256u; byte += WORKGROUP_SIZE) {
        atomicStore(&tally[byte], 0u);
    }
    workgroupBarrier();
    let cutoff = cutoffs[at1(p.cutoffs, row)].x;
    let end = min(start + BLOCK, p.columns.end);
    for (var column = start + thread; column < end; column += WORKGROUP_SIZE) {
        let byte = (key_of(input[at2(p.input, row, column)]) ^ cutoff) >> p.shift;
        if byte < 256u {
            atomicAdd(&tally[byte], 1u);
        }
    }
    workgroupBarrier();
    for (var byte = thread; byte < 256u; byte += WORKGROUP_SIZE) {
        let count = atomicLoad(&tally[byte]);
        if count != 0u {
            atomicAdd(&counts[at2(p.counts, row, byte)], count);
        }
    }
}

struct Params {
    blocks: Span,
    input: Window,
    output: Window,
    len: u32,
    offset: u32,
}

@group(0) @binding(0) var<storage, read> input: array<u32>;
@group(0) @binding(1) var<storage, read_write> output: array<u32>;

const PARTS = {{ parts }}u;
const BLOCK = {{ block }}u;
// Values from 2^40 on are summed apart, divided by 2^80, so that no square overflows.
const LARGE_BITS = (127u + 40u) << 23u;
const SHIFT_BITS = 80u << 23u;
const INFINITY_BITS = 0x7f800000u;

// One invocation finds the Euclidean norm of every PARTS-th value of one block. It is infinity if
// a value is not finite.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let part = id.x % PARTS;
    let block = p.blocks.start + id.x / PARTS;
    if block >= p.blocks.end {
        return;
    }
    let end = min(block * BLOCK + BLOCK, p.len);
    var sum = 0.0;
    var shifted_sum = 0.0;
    var largest = 0u;
    for (var i = block * BLOCK + part; i < end; i += PARTS) {
        let magnitude = input[at1(p.input, i)] & 0x7fffffffu;
        let is_large = magnitude >= LARGE_BITS;
        let value = bitcast<f32>(select(magnitude, magnitude - SHIFT_BITS, is_large));
        sum += select(value * value, 0.0, is_large);
        shifted_sum += select(0.0, value * value, is_large);
        largest = max(largest, magnitude);
    }
    var bits = bitcast<u32>(sqrt(sum));
    if largest >= LARGE_BITS {
        let rest = bitcast<f32>(max(bits, SHIFT_BITS) - SHIFT_BITS);
        bits = min(bitcast<u32>(sqrt(shifted_sum + rest * rest)) + SHIFT_BITS, INFINITY_BITS);
    }
    let norm = select(bits, INFINITY_BITS, largest >= INFINITY_BITS);
    output[at1(p.output, p.offset + block * PARTS + part)] = norm;
}

struct Params {
    words: Span,
    destination: Window,
    bits: u32,
}

@group(0) @binding(0) var<storage, read_write> destination: array<u32>;

// One invocation sets one word.
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < len(p.words) {
        destination[at1(p.destination, p.words.start + id.x)] = p.bits;
    }
}

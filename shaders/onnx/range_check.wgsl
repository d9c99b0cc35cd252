struct Params {
    elements: Span,
    input: Window,
    output: Window,
    least: i32,
    most: i32,
}

@group(0) @binding(0) var<storage, read> input: array<i32>;
@group(0) @binding(1) var<storage, read_write> output: array<i32>;

// One invocation copies one element. Status word 0 is one more than an element out of range.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= len(p.elements) {
        return;
    }
    let element = p.elements.start + id.x;
    let value = input[at1(p.input, element)];
    output[at1(p.output, element)] = value;
    if (value < p.least) | (value > p.most) {
        atomicMax(&status[0], element + 1u);
    }
}

struct Params {
    elements: Span,
    a: Window,
    b: Window,
    output: Window,
}

@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<f32>;

const LANES = 128u;
const PER_INVOCATION = 4u;

fn compute(i: u32) -> f32 {
    let x = a[at1(p.a, i)];
{% if function == 0 %}
    return x + b[at1(p.b, i)];
{% elif function == 1 %}
    return activate(x, RELU);
{% else %}
    // The gradient `a` passes where the ReLU's output `b` is not zero.
    return select(x, 0.0, (bitcast<u32>(b[at1(p.b, i)]) << 1u) == 0u);
{% endif %}
}

// One workgroup computes LANES * PER_INVOCATION consecutive elements.
@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    for (var round = 0u; round < PER_INVOCATION; round++) {
        let i = p.elements.start + (group.x * PER_INVOCATION + round) * LANES + lane;
        if i < p.elements.end {
            output[at1(p.output, i)] = compute(i);
        }
    }
}

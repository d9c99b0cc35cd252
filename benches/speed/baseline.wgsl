// The plain way to write a convolution of stride 1: one output per invocation, for one image.

struct Params {
    channels: u32,
    filters: u32,
    // The input and the output are both `side` by `side`.
    side: u32,
    taps: u32,
}

@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<f32>;

fn inside(y: u32, x: u32) -> bool {
    return y < p.side && x < p.side;
}

// `a` is the input and `b` the weight.
fn forward(k: u32, y: u32, x: u32) -> f32 {
    var sum = 0.0;
    for (var c = 0u; c < p.channels; c++) {
        for (var r = 0u; r < p.taps; r++) {
            for (var s = 0u; s < p.taps; s++) {
                let at = vec2(x + s, y + r) - p.taps / 2u;
                if inside(at.y, at.x) {
                    sum += a[(c * p.side + at.y) * p.side + at.x] * b[((k * p.channels + c) * p.taps + r) * p.taps + s];
                }
            }
        }
    }
    return sum;
}

// `a` is the output's gradient and `b` the weight.
fn input_gradient(c: u32, y: u32, x: u32) -> f32 {
    var sum = 0.0;
    for (var k = 0u; k < p.filters; k++) {
        for (var r = 0u; r < p.taps; r++) {
            for (var s = 0u; s < p.taps; s++) {
                let at = vec2(x - s, y - r) + p.taps / 2u;
                if inside(at.y, at.x) {
                    sum += a[(k * p.side + at.y) * p.side + at.x] * b[((k * p.channels + c) * p.taps + r) * p.taps + s];
                }
            }
        }
    }
    return sum;
}

// `a` is the output's gradient and `b` the input.
fn weight_gradient(k: u32, c: u32, r: u32, s: u32) -> f32 {
    var sum = 0.0;
    for (var y = 0u; y < p.side; y++) {
        for (var x = 0u; x < p.side; x++) {
            let at = vec2(x + s, y + r) - p.taps / 2u;
            if inside(at.y, at.x) {
                sum += a[(k * p.side + y) * p.side + x] * b[(c * p.side + at.y) * p.side + at.x];
            }
        }
    }
    return sum;
}

// One invocation computes one element.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= arrayLength(&output) {
        return;
    }
    var index = id.x;
{% if direction == "weight_gradient" %}
    let s = take(&index, p.taps);
    let r = take(&index, p.taps);
    let c = take(&index, p.channels);
    output[id.x] = weight_gradient(index, c, r, s);
{% else %}
    let x = take(&index, p.side);
    let y = take(&index, p.side);
    output[id.x] = {{ "input_gradient" if direction == "input_gradient" else "forward" }}(index, y, x);
{% endif %}
}

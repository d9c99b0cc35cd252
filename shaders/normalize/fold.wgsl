struct Params {
    channels: Span,
    elements: Span,
    input: Window,
    scale: Window,
    shift: Window,
    mean: Window,
    variance: Window,
    output: Window,
    epsilon: f32,
    has_input: u32,
    is_bias: u32,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> scale: array<f32>;
@group(0) @binding(2) var<storage, read> shift: array<f32>;
@group(0) @binding(3) var<storage, read> mean: array<f32>;
@group(0) @binding(4) var<storage, read> variance: array<f32>;
@group(0) @binding(5) var<storage, read_write> output: array<f32>;

// One invocation folds one weight, or one bias. Status word 0 is one more than a channel whose
// variance has no square root to divide by.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let element = take_from(&index, p.elements);
    if index >= len(p.channels) {
        return;
    }
    let channel = p.channels.start + index;
    let divisor_squared = opaque(variance[at1(p.variance, channel)] + p.epsilon, p.variance.zero);
    let factor = scale[at1(p.scale, channel)] / sqrt(divisor_squared);
    var value = 0.0;
    if p.has_input != 0u {
        value = input[at2(p.input, channel, element)];
    }
    if p.is_bias != 0u {
        value = (value - mean[at1(p.mean, channel)]) * factor + shift[at1(p.shift, channel)];
    } else {
        value *= factor;
    }
    output[at2(p.output, channel, element)] = value;
    if element == p.elements.start && (is_nan(divisor_squared) || divisor_squared <= 0.0) {
        atomicMax(&status[0], channel + 1u);
    }
}

// How a convolution's sums reach its output. Pairs in `Params` are (x, y).

@group(0) @binding(3) var<storage, read> bias: array<f32>;
@group(0) @binding(4) var<storage, read> residual: array<f32>;
@group(0) @binding(5) var<storage, read_write> output: array<f32>;

// Where channel 0 of one output pixel lies, in the output and in the residual.
fn locate(image: u32, group: u32, position: vec2<u32>) -> vec2<u32> {
    let at = position * p.output_step + p.output_offset;
    return vec2(
        at5(p.output, image, group, 0u, at.y, at.x),
        at5(p.residual, image, group, 0u, at.y, at.x),
    );
}

// Adds this launch's part of a sum to the earlier ones; the last launch also applies what is fused.
fn finish(pixel: vec2<u32>, group: u32, channel: u32, sum: f32) {
    let at = pixel.x + channel * p.output.strides.z;
    var value = sum;
    if p.first == 0u {
        value += output[at];
    }
    if (p.last & p.has_bias) != 0u {
        value += bias[at2(p.bias, group, channel)];
    }
    if (p.last & p.has_residual) != 0u {
        value += residual[pixel.y + channel * p.residual.strides.z];
    }
    output[at] = activate(value, p.last * p.activation);
}


struct Params {
    rows: Span,
    columns: Span,
    frame: Window,
    output: Window,
    // Pairs are a height and a width. The frame is resized to `content`, which starts at `origin`.
    size: vec2<u32>,
    content: vec2<u32>,
    origin: vec2<u32>,
    pixel_bytes: u32,
    // Where red, green and blue lie in a pixel.
    channels: vec3<u32>,
    // The next three are in the frame's units, 0 to 255.
    fill: vec3<f32>,
    mean: vec3<f32>,
    inverse_std: vec3<f32>,
}

@group(0) @binding(0) var<storage, read> frame: array<u32>;
@group(0) @binding(1) var<storage, read_write> output: array<f32>;

// The two pixels that a position lies between, and the weight of the second.
struct Taps {
    low: u32,
    high: u32,
    weight: f32,
}

// Cell `i` of `content` lies at `(i + 0.5) * size / content - 0.5`. This is worked out in integers,
// which stay exact where an f32 would not. The host's `taps` must agree with it.
fn taps(i: u32, size: u32, content: u32) -> Taps {
    let whole = size / content;
    let numerator = (whole + 1u) * content + (2u * i + 1u) * (size % content);
    let next = i * whole + numerator / (2u * content);
    let weight = f32(numerator % (2u * content)) / f32(2u * content);
    return Taps(max(next, 1u) - 1u, min(next, size - 1u), weight);
}

fn byte(row: u32, index: u32) -> f32 {
    return f32((frame[at2(p.frame, row, index / 4u)] >> (8u * (index % 4u))) & 255u);
}

fn pixel(row: u32, column: u32) -> vec3<f32> {
    let at = column * p.pixel_bytes + p.channels;
    return vec3(byte(row, at.x), byte(row, at.y), byte(row, at.z));
}

fn along_row(row: u32, x: Taps) -> vec3<f32> {
    return mix(pixel(row, x.low), pixel(row, x.high), x.weight);
}

// One invocation computes the three channels of one output pixel.
@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var index = id.x;
    let column = take_from(&index, p.columns);
    let row = take_from(&index, p.rows);
    if index != 0u {
        return;
    }
    var colour = p.fill;
    // Before the origin, this wraps to a large number.
    let cell = vec2(row, column) - p.origin;
    if all(cell < p.content) {
        let y = taps(cell.x, p.size.x, p.content.x);
        let x = taps(cell.y, p.size.y, p.content.y);
        colour = mix(along_row(y.low, x), along_row(y.high, x), y.weight);
    }
    let value = (colour - p.mean) * p.inverse_std;
    output[at3(p.output, 0u, row, column)] = value.r;
    output[at3(p.output, 1u, row, column)] = value.g;
    output[at3(p.output, 2u, row, column)] = value.b;
}

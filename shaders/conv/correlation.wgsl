// What the direct, tiled, matrix and depthwise kernels share. Each computes
//
//     output[k, position] = sum of weights[k, c, tap] * input[c, origin + position * stride + tap * dilation]
//
// in steps. A step is a chunk of channels, one row of taps and one run of taps in that row, and
// `weights` holds each step's values side by side, as `pack` leaves them.

struct Params {
    images: Span,
    groups: Span,
    rows: Span,
    channels: Span,
    columns: Span,
    steps: Span,
    input: Window,
    weights: Window,
    bias: Window,
    residual: Window,
    output: Window,
    input_size: vec2<u32>,
    // The first group and channel that are read, of a tensor that may have more.
    input_start: vec2<u32>,
    // Runs in a row of taps, and rows.
    runs: vec2<u32>,
    stride: vec2<u32>,
    dilation: vec2<u32>,
    origin: vec2<u32>,
    output_step: vec2<u32>,
    output_offset: vec2<u32>,
    output_start: vec2<u32>,
    residual_start: vec2<u32>,
    input_channels: u32,
    first: u32,
    last: u32,
    has_bias: u32,
    has_residual: u32,
    residual_is_beside: u32,
    residual_is_last: u32,
    activation: u32,
    gain: f32,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;

// The index of a group's first input.
fn input_origin(image: u32, group: u32) -> u32 {
    return at5(p.input, image, group + p.input_start.x, p.input_start.y, 0u, 0u);
}

// The input columns that this launch may read for `taps` taps from `first_tap` on, as (start, count).
fn readable_columns(first_tap: u32, taps: u32) -> vec2<u32> {
    let origin = p.origin.x + first_tap * p.dilation.x;
    let start = max(i32(origin + p.columns.start * p.stride.x), 0);
    let last = i32(origin + (p.columns.end - 1u) * p.stride.x + (taps - 1u) * p.dilation.x);
    let end = max(min(last + 1, i32(p.input_size.x)), start);
    return vec2(u32(start), u32(end - start));
}

struct Pixel {
    position: vec2<u32>,
    image: u32,
    live: bool,
}

// The output pixel with this number among the launch's.
fn pixel_at(flat: u32) -> Pixel {
    var index = flat;
    let x = take_from(&index, p.columns);
    let y = take_from(&index, p.rows);
    let image = take_from(&index, p.images);
    return Pixel(vec2(x, y), image, index == 0u);
}


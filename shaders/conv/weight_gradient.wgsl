// What the weight gradient's kernels share. Each computes
//
//     parts[part, k, c, tap] = sum of gradient[k, position] * input[c, origin + position * stride + tap * dilation]
//
// over one part of this launch's images, rows and columns. A term is a pair of `c` and `tap`,
// numbered as in the weight. Pairs in `Params` are (x, y).

{% include "conv/masked.wgsl" %}

struct Params {
    groups: Span,
    parts: Span,
    channels: Span,
    terms: Span,
    images: Span,
    rows: Span,
    columns: Span,
    input: Window,
    gradient: Window,
    sums: Window,
    input_size: vec2<u32>,
    taps: vec2<u32>,
    stride: vec2<u32>,
    dilation: vec2<u32>,
    origin: vec2<u32>,
    part_count: u32,
    first: u32,
}

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> gradient: array<f32>;
@group(0) @binding(2) var<storage, read_write> sums: array<f32>;

struct Term {
    // From an output pixel's corner in the input, in cells and as an index.
    offset: vec2<u32>,
    at: u32,
}

// A term past this launch's last stands in for that one; its sum is not stored.
fn term_at(group: u32, flat: u32) -> Term {
    let digits = digits_of(min(flat, p.terms.end - 1u), p.taps);
    let offset = p.origin + digits.xy * p.dilation;
    return Term(offset, at5(p.input, 0u, group, digits.z, offset.y, offset.x));
}

struct Pixel {
    corner: vec2<u32>,
    input_at: u32,
    gradient_at: u32,
    // The input's size, or nothing for a pixel past the end of its part.
    input_size: vec2<u32>,
}

// `cursor` is (column, row, image) within this launch. A pixel that is not `live` has no inputs,
// and borrows the gradient of one in the first image.
fn pixel_at(cursor: vec3<u32>, live: bool) -> Pixel {
    let at = vec3(cursor.xy, select(0u, cursor.z, live)) + vec3(p.columns.start, p.rows.start, p.images.start);
    let corner = at.xy * p.stride;
    return Pixel(
        corner,
        at.z * p.input.strides.x + corner.y * p.input.strides.w + corner.x,
        at5(p.gradient, at.z, 0u, 0u, at.y, at.x),
        vec2(select(0u, p.input_size.x, live), p.input_size.y),
    );
}

fn input_under(pixel: Pixel, term: Term) -> f32 {
    let inside = pixel.corner + term.offset < pixel.input_size;
    return input_or_zero(pixel.input_at + term.at, inside.x & inside.y);
}

// From a pixel's `gradient_at` to this channel. One past the last stands in for the last.
fn channel_offset(group: u32, channel: u32) -> u32 {
    return group * p.gradient.strides.y + min(channel, p.channels.end - 1u) * p.gradient.strides.z;
}

// This part's pixels as (first, count), in whole rounds of `round` pixels but for the last.
fn share_of(part: u32, round: u32) -> vec2<u32> {
    let pixels = len(p.images) * len(p.rows) * len(p.columns);
    let each = div_ceil(div_ceil(pixels, p.part_count), round) * round;
    let start = min(part * each, pixels);
    return vec2(start, min(each, pixels - start));
}

// Adds the first `count` of four sums to those of earlier launches, from `first` on and `spacing` apart.
fn add_sums(first: u32, spacing: u32, count: u32, own: vec4<f32>) {
    let at = first + min(vec4(0u, 1u, 2u, 3u), vec4(count - 1u)) * spacing;
    var values = own;
    if p.first == 0u {
        values += vec4(sums[at.x], sums[at.y], sums[at.z], sums[at.w]);
    }
    // Spare sums land on the last place that counts, and its own sum then overwrites them.
    sums[at.w] = values.w;
    sums[at.z] = values.z;
    sums[at.y] = values.y;
    sums[at.x] = values.x;
}


struct Params {
    rows: Span,
    columns: Span,
    frame: Window,
    output: Window,
{% if has_levels %}
    levels: Window,
{% endif %}
    // Pairs are a height and a width. The frame is resized to `content`, which starts at `origin`.
    size: vec2<u32>,
    // Where the frame starts in its buffer.
    corner: vec2<u32>,
    content: vec2<u32>,
    origin: vec2<u32>,
    pixel_bytes: u32,
    // Where red, green and blue lie in a pixel.
    channels: vec3<u32>,
    // This and the mean are in the frame's units, 0 to 255.
    fill: vec3<f32>,
{% if has_levels %}
    // The triangle filter's half width, in the frame's pixels, and that rounded up.
    radius: vec2<f32>,
    reach: vec2<u32>,
    step: vec2<u32>,
    is_fixed_point: u32,
    is_grey: u32,
{% else %}
    mean: vec3<f32>,
    inverse_std: vec3<f32>,
{% endif %}
}

@group(0) @binding(0) var<storage, read> frame: array<u32>;
@group(0) @binding(1) var<storage, read_write> output: array<f32>;
{% if has_levels %}
@group(0) @binding(2) var<storage, read> levels: array<f32>;
{% endif %}

// A position between the pixels `next - 1` and `next`, and the weight of the second.
struct Taps {
    next: u32,
    weight: f32,
}

// Cell `i` of `content` lies at `(i + 0.5) * size / content - 0.5`. This is worked out in integers,
// which stay exact where an f32 would not. The host's `taps` must agree with it.
fn taps(i: u32, size: u32, content: u32) -> Taps {
    let whole = size / content;
    let rest = size % content;
    let numerator = (whole + 1u) * content + 2u * (i * rest % content) + rest;
    let next = i * whole + i * rest / content + numerator / (2u * content);
    return Taps(next, f32(numerator % (2u * content)) / f32(2u * content));
}

fn byte(row: u32, index: u32) -> f32 {
    return f32((frame[at2(p.frame, row, index / 4u)] >> (8u * (index % 4u))) & 255u);
}

fn pixel(row: u32, column: u32) -> vec3<f32> {
    let line = p.corner.x + row;
    let at = (p.corner.y + column) * p.pixel_bytes + p.channels;
    return vec3(byte(line, at.x), byte(line, at.y), byte(line, at.z));
}

// The two pixels, of `size`, that a position lies between.
fn neighbours(position: Taps, size: u32) -> vec2<u32> {
    return vec2(max(position.next, 1u) - 1u, min(position.next, size - 1u));
}

{% if has_levels %}
// One row's share of a level, in quarters. Weights have 11 bits, and every step rounds down.
fn share(row: u32, x: Taps, row_weight: u32) -> vec3<u32> {
    let columns = neighbours(x, p.size.y);
    let weight = u32(round(x.weight * 2048.0));
    let left = vec3<u32>(pixel(row, columns.x)) * (2048u - weight);
    return (left + vec3<u32>(pixel(row, columns.y)) * weight) / 16u * row_weight / 65536u;
}

fn fixed_point(y: Taps, x: Taps) -> vec3<f32> {
    let rows = neighbours(y, p.size.x);
    let weight = u32(round(y.weight * 2048.0));
    return vec3<f32>((share(rows.x, x, 2048u - weight) + share(rows.y, x, weight) + 2u) / 4u);
}

fn triangle(index: u32, centre: Taps, radius: f32) -> f32 {
    return max(1.0 - abs(f32(i32(index + 1u - centre.next)) - centre.weight) / radius, 0.0);
}

// Along each row, to whole levels, and then down. Pixels beyond the frame do not count.
fn separable(y: Taps, x: Taps) -> vec3<f32> {
    let next = vec2(y.next, x.next);
    let first = max(next, p.reach) - p.reach;
    let end = min(next + p.reach, p.size);
    var sum = vec4(0.0);
    for (var row = first.x; row < end.x; row += p.step.x) {
        var line = vec4(0.0);
        for (var column = first.y; column < end.y; column += p.step.y) {
            line += triangle(column, x, p.radius.y) * vec4(pixel(row, column), 1.0);
        }
        sum += triangle(row, y, p.radius.x) * vec4(floor(line.xyz / line.w + 0.5), 1.0);
    }
    return sum.xyz / sum.w;
}
{% else %}
fn along_row(row: u32, x: Taps) -> vec3<f32> {
    let columns = neighbours(x, p.size.y);
    return mix(pixel(row, columns.x), pixel(row, columns.y), x.weight);
}
{% endif %}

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
{% if has_levels %}
        if p.is_fixed_point != 0u {
            colour = fixed_point(y, x);
        } else {
            colour = separable(y, x);
        }
{% else %}
        let rows = neighbours(y, p.size.x);
        colour = mix(along_row(rows.x, x), along_row(rows.y, x), y.weight);
{% endif %}
    }
{% if has_levels %}
    var level = min(vec3<u32>(colour + 0.5), vec3(255u));
    if p.is_grey != 0u {
        // As in Pillow and OpenCV.
        level = vec3((299u * level.x + 587u * level.y + 114u * level.z + 500u) / 1000u);
    }
    let value = vec3(
        levels[at2(p.levels, 0u, level.x)],
        levels[at2(p.levels, 1u, level.y)],
        levels[at2(p.levels, 2u, level.z)],
    );
{% else %}
    let value = (colour - p.mean) * p.inverse_std;
{% endif %}
    output[at3(p.output, 0u, row, column)] = value.r;
    output[at3(p.output, 1u, row, column)] = value.g;
    output[at3(p.output, 2u, row, column)] = value.b;
}

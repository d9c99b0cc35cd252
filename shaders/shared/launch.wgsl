// Put before every kernel: what the runtime hands to a launch.

{% if half is defined and half %}
enable f16;
{% endif %}
{% if cooperative is defined %}
enable wgpu_cooperative_matrix;
{% endif %}

// This launch's share of an axis, in the coordinates of the whole.
struct Span {
    @align(16) start: u32,
    end: u32,
}

// Turns coordinates in a whole tensor into an index in the part of it that is bound.
// The arithmetic is meant to wrap. Only the box that the host declared may be touched.
struct Window {
    strides: vec4<u32>,
    base: u32,
}

// Each kernel declares its own `Params`; the host fills the members by name.
@group(1) @binding(0) var<uniform> p: Params;
// Zero at the start of a launch. Words 0 to 7 are for the kernel's reports, the rest for the checker's.
@group(1) @binding(1) var<storage, read_write> status: array<atomic<u32>, 16>;

fn len(span: Span) -> u32 {
    return span.end - span.start;
}

fn div_ceil(value: u32, divisor: u32) -> u32 {
    return (value + divisor - 1u) / divisor;
}

// Peels the next coordinate off a flat index, fastest first. Once all are taken, the index is
// zero unless it lay past the end.
fn take(index: ptr<function, u32>, count: u32) -> u32 {
    let rest = *index / count;
    let coordinate = *index - rest * count;
    *index = rest;
    return coordinate;
}

fn take_from(index: ptr<function, u32>, span: Span) -> u32 {
    return span.start + take(index, len(span));
}

fn at1(w: Window, a: u32) -> u32 {
    return w.base + a;
}

fn at2(w: Window, a: u32, b: u32) -> u32 {
    return w.base + a * w.strides.x + b;
}

fn at3(w: Window, a: u32, b: u32, c: u32) -> u32 {
    return w.base + a * w.strides.x + b * w.strides.y + c;
}

fn at4(w: Window, a: u32, b: u32, c: u32, d: u32) -> u32 {
    return w.base + a * w.strides.x + b * w.strides.y + c * w.strides.z + d;
}

fn at5(w: Window, a: u32, b: u32, c: u32, d: u32, e: u32) -> u32 {
    return w.base + a * w.strides.x + b * w.strides.y + c * w.strides.z + d * w.strides.w + e;
}

// Compilers may assume that no NaN or infinity occurs, so these two look at the bits.
fn is_nan(value: f32) -> bool {
    return (bitcast<u32>(value) & 0x7fffffffu) > 0x7f800000u;
}

fn is_finite(value: f32) -> bool {
    return (bitcast<u32>(value) & 0x7f800000u) != 0x7f800000u;
}


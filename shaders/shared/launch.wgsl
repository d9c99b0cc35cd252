// Put before every kernel: what the runtime hands to a launch.

{% if half is defined and half %}
enable f16;
{% endif %}
{% if cooperative is defined %}
enable wgpu_cooperative_matrix;
{% endif %}

// This launch's part of an axis, in the coordinates of the whole.
struct Span {
    @align(16) start: u32,
    end: u32,
}

// Turns coordinates in a whole tensor into an index in the part of it that is bound.
// The arithmetic is meant to wrap. Only the box that the host declared may be touched.
struct Window {
    strides: vec4<u32>,
    base: u32,
    // Always 0, which no compiler can know. See `opaque`.
    zero: u32,
}

// Each kernel declares its own `Params`; the host fills the members by name. Its operands have bindings 0 to 5.
@group(0) @binding(6) var<uniform> p: Params;
// Zero at the start of a launch. Words 0 to 7 are for the kernel's reports, the rest for the checker's.
@group(0) @binding(7) var<storage, read_write> status: array<atomic<u32>, 16>;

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

// `value`, with its origin hidden: a compiler cannot regroup arithmetic across this, or take the
// result to be finite. `zero` is a `Window`'s.
fn opaque(value: f32, zero: u32) -> f32 {
    return bitcast<f32>(bitcast<u32>(value) | zero);
}

// Compilers may assume that no NaN or infinity occurs, so these two look at the bits. A computed
// value must be made `opaque` first.
fn is_nan(value: f32) -> bool {
    return (bitcast<u32>(value) & 0x7fffffffu) > 0x7f800000u;
}

fn is_finite(value: f32) -> bool {
    return (bitcast<u32>(value) & 0x7f800000u) != 0x7f800000u;
}

// IEEE's a / b, with a subnormal result as 0. WGSL's own may be 2.5 units off, which breaks whole
// numbers, so it only gives a guess that the remainder in integers corrects. `zero` is as for
// `opaque`; a plain 0 does for finite operands.
fn rounded_quotient(a: f32, b: f32, zero: u32) -> f32 {
    let bits = bitcast<vec2<i32>>(vec2(a, b));
    let sizes = bits & vec2(i32(0x7fffffffu ^ zero));
    // A subnormal value's bits count units of 2^-149, so here its exponent goes below 1.
    let normal = select(sizes, bitcast<vec2<i32>>(vec2<f32>(sizes)) - vec2(149 << 23u), sizes < vec2(0x800000));
    let digits = (normal & vec2(0x7fffff)) | vec2(0x800000);
    let borrow = (digits.x - digits.y) >> 31u;
    let dividend = digits.x + (digits.x & borrow);
    let inverse = 0x1p23f / f32(digits.y);
    let guess = i32(f32(dividend) * inverse);
    let rest = bitcast<i32>((u32(dividend) << 23u) - u32(guess) * u32(digits.y));
    // The quotient rounded down, or a neighbour where it is nearly whole.
    let change = i32(f32(rest) * inverse * 0x1p-23f + 16.0) - 16;
    let rounded = guess + change - ((digits.y - 2 * (rest - change * digits.y)) >> 31u);
    let exponent = (normal.x >> 23u) - (normal.y >> 23u) + borrow + 126;
    var size = min((u32(clamp(exponent, 0, 254)) << 23u) + u32(rounded), 0x7f800000u);
    size &= ~bitcast<u32>((exponent | (sizes.x - 1)) >> 31u);

    let largest = max(sizes.x, sizes.y);
    if (largest >= 0x7f800000) | (sizes.y == 0) {
        let has_none = (largest > 0x7f800000) | (sizes.x == sizes.y);
        size = select(select(0x7f800000u, 0u, sizes.y == 0x7f800000), 0x7fc00000u, has_none);
    }
    return bitcast<f32>(size | (bitcast<u32>(bits.x ^ bits.y) & 0x80000000u));
}


// IEEE double precision in integers, for geometry in which one rounding decides which cells count.
// Every result is rounded to nearest even. The exponent never overflows, and there is no NaN.

{% include "shared/wide.wgsl" %}

// mantissa * 2^exponent: the mantissa in xy, the exponent in z, and in w 1 if it is negative. Unless
// it is ZERO, bit 62 is set and the lowest ten bits are clear.
alias Double = vec4<u32>;

const ZERO = Double(0u, 0u, ~99999u, 0u);
const HALF = Double(0u, 0x40000000u, ~62u, 0u);
const ONE = Double(0u, 0x40000000u, ~61u, 0u);

fn exponent_in(a: Double) -> i32 {
    return i32(a.z);
}

fn has_sign(a: Double) -> bool {
    return a.w != 0u;
}

fn without_sign(a: Double) -> Double {
    return Double(a.xyz, 0u);
}

// The double nearest to mantissa * 2^exponent, for a mantissa below 2^64.
fn nearest(mantissa: Wide, exponent: i32, sign: u32) -> Double {
    let top = select(32u + firstLeadingBit(mantissa.y), firstLeadingBit(mantissa.x), mantissa.y == 0u);
    let halved = Wide((mantissa.x >> 1u) | (mantissa.y << 31u) | (mantissa.x & 1u), mantissa.y >> 1u);
    let aligned = select(shift_left(mantissa, 62u - top), halved, top == 63u);
    let rounded = wide_add(aligned, Wide(0x1ffu + ((aligned.x >> 10u) & 1u), 0u));
    let carry = rounded.y >> 31u;
    let result = Double(rounded.x & ~0x3ffu, rounded.y >> carry, u32(exponent - 62) + top + carry, sign);
    return select(result, ZERO, (mantissa.x | mantissa.y) == 0u);
}

// The same for one word, which needs no rounding.
fn exactly(mantissa: u32, exponent: i32, sign: u32) -> Double {
    let top = firstLeadingBit(mantissa);
    let aligned = mantissa << (~top & 31u);
    return select(Double(aligned << 31u, aligned >> 1u, u32(exponent - 62) + top, sign), ZERO, mantissa == 0u);
}

fn from_u32(value: u32) -> Double {
    return exactly(value, 0, 0u);
}

fn from_f32_bits(bits: u32) -> Double {
    let biased = (bits >> 23u) & 0xffu;
    let mantissa = (bits & 0x7fffffu) | (u32(biased != 0u) << 23u);
    return exactly(mantissa, i32(max(biased, 1u)) - 150, bits >> 31u);
}

fn from_f64_bits(bits: Wide) -> Double {
    let biased = (bits.y >> 20u) & 0x7ffu;
    let high = (bits.y & 0xfffffu) | (u32(biased != 0u) << 20u);
    return nearest(Wide(bits.x, high), i32(max(biased, 1u)) - 1075, bits.y >> 31u);
}

fn negated(a: Double) -> Double {
    return Double(a.xyz, a.w ^ (a.y >> 30u));
}

fn nearer_zero(a: Double, b: Double) -> bool {
    return select(exponent_in(a) < exponent_in(b), wide_less(a.xy, b.xy), a.z == b.z);
}

fn less(a: Double, b: Double) -> bool {
    return select(select(nearer_zero(a, b), nearer_zero(b, a), has_sign(a)), has_sign(a), a.w != b.w);
}

fn larger(a: Double, b: Double) -> Double {
    return select(a, b, less(a, b));
}

fn plus(a: Double, b: Double) -> Double {
    let swap = nearer_zero(a, b);
    let major = select(a, b, swap);
    let minor = select(b, a, swap);
    let term = shift_right_sticky(minor.xy, major.z - minor.z);
    let total = select(wide_sub(major.xy, term), wide_add(major.xy, term), a.w == b.w);
    return nearest(total, exponent_in(major), major.w);
}

fn minus(a: Double, b: Double) -> Double {
    return plus(a, negated(b));
}

fn times(a: Double, b: Double) -> Double {
    let low = wide_product(a.x, b.x);
    let crossed = wide_add(wide_product(a.x, b.y), wide_product(a.y, b.x));
    let middle = wide_add(crossed, Wide(low.y, 0u));
    let high = wide_add(wide_product(a.y, b.y), Wide(middle.y, 0u));
    let sticky = u32((low.x | middle.x) != 0u);
    return nearest(Wide(high.x | sticky, high.y), exponent_in(a) + exponent_in(b) + 64, a.w ^ b.w);
}

// Takes 58 loop steps. A zero divisor gives a huge finite result.
fn over(a: Double, b: Double) -> Double {
    var rest = a.xy;
    var quotient = Wide(0u);
    for (var bit = 0u; bit < 57u; bit++) {
        let fits = !wide_less(rest, b.xy);
        rest = shift_left(select(rest, wide_sub(rest, b.xy), fits), 1u);
        quotient = shift_left(quotient, 1u) | Wide(u32(fits), 0u);
    }
    let sticky = u32(any(rest != Wide(0u)));
    return nearest(Wide(quotient.x | sticky, quotient.y), exponent_in(a) - exponent_in(b) - 56, a.w ^ b.w);
}

// Adds `quarters` to the magnitude, and drops its fraction.
fn whole(a: Double, quarters: u32) -> Double {
    let scaled = wide_add(shift_right_sticky(a.xy, u32(-exponent_in(a) - 2)), Wide(quarters, 0u));
    return select(nearest(Wide(scaled.x & ~3u, scaled.y), -2, a.w), a, exponent_in(a) >= -10);
}

fn round_down(a: Double) -> Double {
    return whole(a, select(0u, 3u, has_sign(a)));
}

fn round_up(a: Double) -> Double {
    return whole(a, select(3u, 0u, has_sign(a)));
}

fn round_half_away(a: Double) -> Double {
    return whole(a, 2u);
}

// Two's complement with 32 bits of fraction, for a magnitude below 2^31.
fn to_fixed(a: Double) -> Wide {
    let magnitude = shift_right_sticky(a.xy, u32(max(-exponent_in(a) - 32, 0)));
    return select(magnitude, wide_sub(Wide(0u), magnitude), has_sign(a));
}

// The floor of `a`, clamped to 0..=most, for `most` below 2^31.
fn clamped_floor(a: Double, most: u32) -> u32 {
    return select(select(min(to_fixed(a).y, most), most, exponent_in(a) > -32), 0u, has_sign(a));
}

// 1 / a, for a >= 1. What an f32 cannot hold becomes zero.
fn reciprocal(a: Double) -> f32 {
    let power = bitcast<f32>(u32(clamp(65 - exponent_in(a), 0, 127)) << 23u);
    return power * (1073741824.0 / f32(a.y));
}


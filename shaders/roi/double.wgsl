// IEEE double precision in integers, for geometry in which one rounding decides which cells count.
// Every result is rounded to nearest even. The exponent never overflows, and there is no NaN.

// mantissa * 2^exponent. Unless it is ZERO, bit 62 is set and the lowest ten bits are clear.
struct Double {
    mantissa: Wide,
    exponent: i32,
    negative: bool,
}

const ZERO = Double(Wide(0u, 0u), -100000, false);
const HALF = Double(Wide(0u, 0x40000000u), -63, false);
const ONE = Double(Wide(0u, 0x40000000u), -62, false);

// The double nearest to mantissa * 2^exponent, for a mantissa below 2^64.
fn nearest(mantissa: Wide, exponent: i32, negative: bool) -> Double {
    let top = select(32u + firstLeadingBit(mantissa.y), firstLeadingBit(mantissa.x), mantissa.y == 0u);
    let halved = Wide((mantissa.x >> 1u) | (mantissa.y << 31u) | (mantissa.x & 1u), mantissa.y >> 1u);
    let aligned = select(shift_left(mantissa, 62u - top), halved, top == 63u);
    let rounded = wide_add(aligned, Wide(0x1ffu + ((aligned.x >> 10u) & 1u), 0u));
    let carry = rounded.y >> 31u;
    let zero = all(mantissa == Wide(0u));
    return Double(
        Wide(rounded.x & ~0x3ffu, rounded.y >> carry),
        select(exponent + i32(top + carry) - 62, ZERO.exponent, zero),
        negative && !zero,
    );
}

fn from_u32(value: u32) -> Double {
    return nearest(Wide(value, 0u), 0, false);
}

fn from_f32_bits(bits: u32) -> Double {
    let biased = (bits >> 23u) & 0xffu;
    let mantissa = (bits & 0x7fffffu) | (u32(biased != 0u) << 23u);
    return nearest(Wide(mantissa, 0u), i32(max(biased, 1u)) - 150, (bits >> 31u) != 0u);
}

fn from_f64_bits(bits: Wide) -> Double {
    let biased = (bits.y >> 20u) & 0x7ffu;
    let high = (bits.y & 0xfffffu) | (u32(biased != 0u) << 20u);
    return nearest(Wide(bits.x, high), i32(max(biased, 1u)) - 1075, (bits.y >> 31u) != 0u);
}

fn choose(otherwise: Double, chosen: Double, condition: bool) -> Double {
    return Double(
        select(otherwise.mantissa, chosen.mantissa, condition),
        select(otherwise.exponent, chosen.exponent, condition),
        select(otherwise.negative, chosen.negative, condition),
    );
}

fn negated(a: Double) -> Double {
    return Double(a.mantissa, a.exponent, !a.negative && a.mantissa.y != 0u);
}

fn nearer_zero(a: Double, b: Double) -> bool {
    return select(a.exponent < b.exponent, wide_less(a.mantissa, b.mantissa), a.exponent == b.exponent);
}

fn less(a: Double, b: Double) -> bool {
    return select(select(nearer_zero(a, b), nearer_zero(b, a), a.negative), a.negative, a.negative != b.negative);
}

fn larger(a: Double, b: Double) -> Double {
    return choose(a, b, less(a, b));
}

fn plus(a: Double, b: Double) -> Double {
    let swap = nearer_zero(a, b);
    let major = choose(a, b, swap);
    let minor = choose(b, a, swap);
    let term = shift_right_sticky(minor.mantissa, u32(major.exponent - minor.exponent));
    let total = select(wide_sub(major.mantissa, term), wide_add(major.mantissa, term), a.negative == b.negative);
    return nearest(total, major.exponent, major.negative);
}

fn minus(a: Double, b: Double) -> Double {
    return plus(a, negated(b));
}

fn times(a: Double, b: Double) -> Double {
    let low = wide_product(a.mantissa.x, b.mantissa.x);
    let crossed = wide_add(wide_product(a.mantissa.x, b.mantissa.y), wide_product(a.mantissa.y, b.mantissa.x));
    let middle = wide_add(crossed, Wide(low.y, 0u));
    let high = wide_add(wide_product(a.mantissa.y, b.mantissa.y), Wide(middle.y, 0u));
    let sticky = u32((low.x | middle.x) != 0u);
    return nearest(Wide(high.x | sticky, high.y), a.exponent + b.exponent + 64, a.negative != b.negative);
}

// Takes 58 loop steps. A zero divisor gives a huge finite result.
fn over(a: Double, b: Double) -> Double {
    var rest = a.mantissa;
    var quotient = Wide(0u);
    for (var bit = 0u; bit < 57u; bit++) {
        let fits = !wide_less(rest, b.mantissa);
        rest = shift_left(select(rest, wide_sub(rest, b.mantissa), fits), 1u);
        quotient = shift_left(quotient, 1u) | Wide(u32(fits), 0u);
    }
    let sticky = u32(any(rest != Wide(0u)));
    return nearest(Wide(quotient.x | sticky, quotient.y), a.exponent - b.exponent - 56, a.negative != b.negative);
}

// Adds `quarters` to the magnitude, and drops its fraction.
fn whole(a: Double, quarters: u32) -> Double {
    let scaled = wide_add(shift_right_sticky(a.mantissa, u32(-a.exponent - 2)), Wide(quarters, 0u));
    return choose(nearest(Wide(scaled.x & ~3u, scaled.y), -2, a.negative), a, a.exponent >= -10);
}

fn round_down(a: Double) -> Double {
    return whole(a, select(0u, 3u, a.negative));
}

fn round_up(a: Double) -> Double {
    return whole(a, select(3u, 0u, a.negative));
}

fn round_half_away(a: Double) -> Double {
    return whole(a, 2u);
}

// Two's complement with 32 bits of fraction, for a magnitude below 2^31.
fn to_fixed(a: Double) -> Wide {
    let magnitude = shift_right_sticky(a.mantissa, u32(max(-a.exponent - 32, 0)));
    return select(magnitude, wide_sub(Wide(0u), magnitude), a.negative);
}

// The floor of `a`, clamped to 0..=most, for `most` below 2^31.
fn clamped_floor(a: Double, most: u32) -> u32 {
    return select(select(min(to_fixed(a).y, most), most, a.exponent > -32), 0u, a.negative);
}

// 1 / a, for a >= 1. What an f32 cannot hold becomes zero.
fn reciprocal(a: Double) -> f32 {
    let power = bitcast<f32>(u32(clamp(65 - a.exponent, 0, 127)) << 23u);
    return power * (1073741824.0 / f32(a.mantissa.y));
}


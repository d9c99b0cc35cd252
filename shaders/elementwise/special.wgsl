// Costly functions that only ONNX models use. WGSL promises few digits of its own forms of them.
// Operations are numbered as `Function` numbers them, and any other number copies.

{% include "shared/four.wgsl" %}
{% include "elementwise/logarithm.wgsl" %}

const TANH = 600u;
const ERF = 601u;
const SOFTPLUS = 602u;
const ATAN = 603u;
const SIN = 604u;
const COS = 605u;
const POW = 606u;
const FMOD = 607u;
const MOD = 608u;
const GELU = 609u;

const PI = 3.14159265358979;

fn hyperbolic_tangent(x: Floats) -> Floats {
    let q = x * x;
    let series = x * (1.0 + q * (-1.0 / 3.0 + q * (2.0 / 15.0 + q * (-17.0 / 315.0 + q * (62.0 / 2835.0)))));
    let small = decay(2.0 * x);
    return select(with_sign(1.0 - 2.0 * small / (1.0 + small), x), series, abs(x) < Floats(0.3));
}

// Far from 0, formula 7.1.26 of Abramowitz and Stegun.
fn error_function(x: Floats) -> Floats {
    let q = x * x;
    let series = 1.1283792 * x * (1.0 + q * (-1.0 / 3.0 + q * (0.1 + q * (-1.0 / 42.0 + q * (1.0 / 216.0 - q / 1320.0)))));
    let t = 1.0 / (1.0 + 0.3275911 * min(abs(x), Floats(16.0)));
    let tail = t * (0.2548296 + t * (-0.28449674 + t * (1.4214137 + t * (-1.453152 + t * 1.0614054))));
    return select(with_sign(1.0 - tail * decay(q), x), series, q < Floats(0.25));
}

fn arc_tangent(x: Floats) -> Floats {
    let size = min(abs(x), Floats(1e30));
    let is_steep = size > Floats(2.4142137);
    let is_flat = size < Floats(0.41421357);
    let t = select(select((size - 1.0) / (size + 1.0), -1.0 / size, is_steep), size, is_flat);
    let start = select(select(Floats(PI / 4.0), Floats(PI / 2.0), is_steep), ZEROS, is_flat);
    let q = t * t;
    let tail = 1.0 / 9.0 + q * (-1.0 / 11.0 + q * (1.0 / 13.0 - q / 15.0));
    return with_sign(start + t * (1.0 + q * (-1.0 / 3.0 + q * (0.2 + q * (-1.0 / 7.0 + q * tail)))), x);
}

// A finite magnitude is its mantissa times 2^(exponent - 150).
fn exponents(x: Floats) -> Words {
    return max(magnitudes(x) >> Words(23u), Words(1u));
}

fn mantissas(x: Floats) -> Words {
    return magnitudes(x) - ((exponents(x) - 1u) << Words(23u));
}

// 32 bits of 1 / 2π, from `start` bits after the 2^32s place.
fn bits_of_inverse_turn(start: Words) -> Words {
    var high = Words(0u);
    var low = Words(0u);
    let word = start >> Words(5u);
{% for bits in ["28be60db", "9391054a", "7f09d5f4", "7d4d3770", "36d8a566", "4f10e410"] %}
    low = select(low, Words(0x{{ bits }}u), word == Words({{ loop.index0 }}u));
    high = select(high, Words(0x{{ bits }}u), word == Words({{ loop.index }}u));
{% endfor %}
    let shift = start & Words(31u);
    return (high << shift) | ((low >> Words(1u)) >> (31u - shift));
}

// sin(|x| + quarters * π / 2). Whole turns drop out of an integer product, so any size is right.
fn sine(x: Floats, quarters: u32) -> Floats {
    let start = max(exponents(x), Words(118u)) - 118u;
    let m = mantissas(x);
    let fine = bits_of_inverse_turn(start + 32u);
    let turn = m * bits_of_inverse_turn(start) + high_words(m, fine);
    let is_small = abs(x) < Floats(0.75);
    let quarter = select((turn + 0x20000000u) >> Words(30u), Words(0u), is_small);
    let rest = Floats(bitcast<vec4<i32>>(turn - (quarter << Words(30u)))) + Floats(m * fine) * 0x1p-32f;
    let r = select(rest * (PI * 0x1p-31), abs(x), is_small);
    let q = r * r;
    let odd = r * (1.0 + q * (-1.0 / 6.0 + q * (1.0 / 120.0 + q * (-1.0 / 5040.0 + q / 362880.0))));
    let even = 1.0 + q * (-0.5 + q * (1.0 / 24.0 + q * (-1.0 / 720.0 + q / 40320.0)));
    let phase = quarter + quarters;
    let value = select(odd, even, (phase & Words(1u)) != Words(0u));
    return but(select(value, -value, (phase & Words(2u)) != Words(0u)), NANS, !are_finite(x));
}

// The upper 32 bits of a product.
fn high_words(x: Words, y: Words) -> Words {
    let half = Words(16u);
    let mask = Words(0xffffu);
    let first = (x >> half) * (y & mask) + (((x & mask) * (y & mask)) >> half);
    let second = (x & mask) * (y >> half) + (first & mask);
    return (x >> half) * (y >> half) + (first >> half) + (second >> half);
}

// x * 2^by, without its fraction and what passes 32 bits.
fn shifted(x: Words, by: vec4<i32>) -> Words {
    let count = Words(abs(by));
    let moved = select(x << (count & Words(31u)), x >> (count & Words(31u)), by < vec4(0));
    return select(moved, Words(0u), count > Words(31u));
}

// |x|^y for a finite x that is not 0, as 2^(y * log2 |x|) in integers. Where the result fits 24
// bits the error is below half a unit, so it comes out exactly.
fn positive_power(x: Floats, y: Floats) -> Floats {
    // The s of `log_of_ratio` is ratio / 2^(32 + lead).
    let o = octaves_of(x);
    let gap = Words(abs(o.digits - o.one));
    let lead = 150u - (words(Floats(max(gap, Words(1u)))) >> Words(23u));
    let sum = Words(o.digits + o.one);
    let inverse = 1.0 / Floats(sum);
    let guess = Words(Floats(gap << lead) * inverse * 0x1p24f);
    let rest = Floats(bitcast<vec4<i32>>(((gap << lead) << Words(24u)) - guess * sum));
    let ratio = (guess << Words(8u)) + bitcast<Words>(vec4<i32>(round(rest * inverse * 256.0)));
    // Its series, times 2 / ln 2. The logarithm is digits / 2^(30 + lead).
    let square = high_words(ratio >> lead, ratio >> lead);
    let q = Floats(square) * 0x1p-32f;
    let tail = Words(q * (0.2 + q * (1.0 / 7.0 + q * (1.0 / 9.0 + q * (1.0 / 11.0)))) * 3098164009.4);
    let digits = high_words(ratio, 3098164010u + high_words(square, 1032721336u + tail));
    let is_below = o.digits < o.one;
    let rough = Floats(digits) * floats((97u - lead) << Words(23u));

    // Floats tell the exponent's whole part, and integers that wrap give 32 bits of its fraction.
    let held = with_sign(floats(min(magnitudes(y), words(Floats(0x1p40f)))), y);
    let twos = clamp(held * (Floats(o.exponent) + select(rough, -rough, is_below)), Floats(-200.0), Floats(200.0));
    let scale = vec4<i32>(exponents(y)) - 118;
    let factor = mantissas(y) << Words(8u);
    let by = scale - 6 - vec4<i32>(lead);
    let fine = shifted(high_words(factor, digits), by) | shifted(factor * digits, by - 32);
    let coarse = shifted(mantissas(y) * Words(abs(o.exponent)), scale);
    let unsigned = select(coarse, 0u - coarse, o.exponent < vec4(0)) + select(fine, 0u - fine, is_below);
    let fraction = select(unsigned, 0u - unsigned, words(y) >= SIGNS);
    let exponent = vec4<i32>(round(twos - Floats(fraction) * 0x1p-32f)) + 127;

    // The series of e^u - 1.
    let u = high_words(fraction, Words(2977044472u));
    let v = Floats(u) * 0x1p-32f;
    let far = 1.0 / 5040.0 + v * (1.0 / 40320.0 + v * (1.0 / 362880.0 + v * (1.0 / 3628800.0)));
    let third = 715827883u + Words(Floats(u) * (1.0 / 24.0 + v * (1.0 / 120.0 + v * (1.0 / 720.0 + v * far))));
    let higher = high_words(u, high_words(u, 0x80000000u + high_words(u, third)));
    let mantissa = ((u >> Words(1u)) + (higher >> Words(1u)) + 130u) >> Words(8u);
    let bits = (Words(clamp(exponent, vec4(0), vec4(255))) << Words(23u)) + mantissa;
    return floats(select(min(bits, INFINITIES), Words(0u), (exponent < vec4(0)) | (bits < Words(0x800000u))));
}

// As C's pow.
fn power(x: Floats, y: Floats) -> Floats {
    if all(words(y) == words(Floats(2.0))) {
        return x * x;
    }
    let limit = select(Words(0u), INFINITIES, are_zero(x) == (words(y) >= SIGNS));
    let is_whole = ((floor(y) == y) & (magnitudes(y) >= words(ONES))) | !are_finite(y);
    var size = but(positive_power(x, y), limit, are_zero(x) | !are_finite(x));
    size = but(size, NANS, !is_whole & (words(x) > SIGNS) & are_finite(x));
    let is_odd = is_whole & are_finite(y) & (floor(0.5 * y) != 0.5 * y);
    let result = but(select(size, with_sign(size, x), is_odd), NANS, are_nan(x) | are_nan(y));
    return select(result, ONES, are_zero(y) | (words(x) == words(ONES)));
}

// As C's fmod, by long division, which is exact.
fn remainder(x: Floats, y: Floats) -> Floats {
    let divisor = max(mantissas(y), Words(1u));
    var rest = mantissas(x) % divisor;
    var gap = max(exponents(x), exponents(y)) - exponents(y);
    for (var round = 0u; (round < 32u) & any(gap != Words(0u)); round++) {
        let shift = min(gap, Words(8u));
        rest = (rest << shift) % divisor;
        gap -= shift;
    }
    let size = Floats(rest) * 0x1p-23f * floats(exponents(y) << Words(23u));
    let result = but(with_sign(size, x), words(x), magnitudes(x) < magnitudes(y));
    return but(result, NANS, !are_finite(x) | are_nan(y) | are_zero(y));
}

fn compute(a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    var result = a;
    switch p.operation {
        case TANH: { result = keep_nan(hyperbolic_tangent(a), a); }
        case ERF: { result = keep_nan(error_function(a), a); }
        case GELU: { result = keep_nan(gated(a, 0.5 + 0.5 * error_function(0.70710678 * a)), a); }
        case SOFTPLUS: { result = keep_nan(max(a, ZEROS) + log_of_one_plus(decay(a)), a); }
        case ATAN: { result = keep_nan(arc_tangent(a), a); }
        case SIN, COS: {
            let flips = select(Words(0u), a_bits & SIGNS, p.operation == SIN);
            result = floats(words(sine(a, p.operation - SIN)) ^ flips);
        }
        case POW: { result = power(a, b); }
        case FMOD, MOD: {
            result = remainder(a, b);
            if p.operation == MOD {
                let is_opposed = !are_zero(result) & ((a_bits ^ b_bits) >= SIGNS);
                result = with_sign(select(result, result + b, is_opposed), b);
            }
        }
        default: {}
    }
    return words(result);
}


// WGSL's own logarithm has few correct digits near 1, so these use a series.

{% include "shared/four.wgsl" %}

// log((1 + s) / (1 - s)), for |s| up to a third.
fn log_of_ratio(s: Floats) -> Floats {
    let q = s * s;
    let tail = 1.0 / 7.0 + q * (1.0 / 9.0 + q * (1.0 / 11.0 + q * (1.0 / 13.0)));
    return 2.0 * s * (1.0 + q * (1.0 / 3.0 + q * (0.2 + q * tail)));
}

// log(1 + x), for x from 0 to 1.
fn log_of_one_plus(x: Floats) -> Floats {
    return log_of_ratio(x / (2.0 + x));
}

// A finite magnitude as digits / one * 2^exponent, where the ratio lies between √½ and √2.
struct Octaves {
    digits: vec4<i32>,
    one: vec4<i32>,
    exponent: vec4<i32>,
}

fn octaves_of(x: Floats) -> Octaves {
    // A driver may flush a subnormal value, but its bits count units of 2^-149.
    let is_subnormal = magnitudes(x) < Words(0x00800000u);
    let bits = vec4<i32>(select(magnitudes(x), words(Floats(vec4<i32>(magnitudes(x)))), is_subnormal));
    let digits = (bits & vec4(0x7fffff)) | vec4(0x800000);
    let is_high = vec4<i32>(digits > vec4(0xb504f3));
    let exponent = (bits >> Words(23u)) + is_high - select(vec4(127), vec4(276), is_subnormal);
    return Octaves(digits, vec4(0x800000) << Words(is_high), exponent);
}

fn logarithm(x: Floats) -> Floats {
    let o = octaves_of(x);
    var result = Floats(o.exponent) * 0.6931472 + log_of_ratio(Floats(o.digits - o.one) / Floats(o.digits + o.one));
    result = with_bits(result, INFINITIES, words(x) == INFINITIES);
    result = with_bits(result, NANS, words(x) > INFINITIES);
    return with_bits(result, INFINITIES | SIGNS, are_zero(x));
}

fn exponential(x: Floats) -> Floats {
    let held = limited(x, 104.0);
    return keep_nan(with_bits(power_of_e(held), INFINITIES, held > Floats(88.72283)), x);
}

// Near 0 the difference would lose its digits.
fn exp_minus_one(x: Floats) -> Floats {
    let tail = 1.0 / 24.0 + x * (1.0 / 120.0 + x * (1.0 / 720.0 + x / 5040.0));
    return select(exponential(x) - 1.0, x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * tail))), abs(x) < Floats(0.3));
}

// Powers that are exact wherever f32 holds the result.

{% include "elementwise/digits.wgsl" %}
{% include "elementwise/logarithm.wgsl" %}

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
    let held = limited(y, 0x1p40f);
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
    var size = with_bits(positive_power(x, y), limit, are_zero(x) | !are_finite(x));
    size = with_bits(size, NANS, !is_whole & (words(x) > SIGNS) & are_finite(x));
    let is_odd = is_whole & are_finite(y) & (floor(0.5 * y) != 0.5 * y);
    let result = with_bits(select(size, with_sign(size, x), is_odd), NANS, are_nan(x) | are_nan(y));
    return select(result, ONES, are_zero(y) | (words(x) == words(ONES)));
}

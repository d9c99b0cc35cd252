// Costly functions, of whose built-in forms WGSL promises few digits.

{% include "elementwise/trigonometry.wgsl" %}
{% include "elementwise/power.wgsl" %}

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
    let result = with_bits(with_sign(size, x), words(x), magnitudes(x) < magnitudes(y));
    return with_bits(result, NANS, !are_finite(x) | are_nan(y) | are_zero(y));
}

fn compute_special(code: u32, a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    var result = a;
    switch code {
        case Atan: { result = keep_nan(arc_tangent(a), a); }
        case Sin: { result = sine(a); }
        case Cos: { result = cosine(a); }
        case Pow: { result = power(a, b); }
        case Fmod, Mod: {
            result = remainder(a, b);
            if code == Mod {
                let is_opposed = !are_zero(result) & ((a_bits ^ b_bits) >= SIGNS);
                result = with_sign(select(result, result + b, is_opposed), b);
            }
        }
        default: {}
    }
    return words(result);
}

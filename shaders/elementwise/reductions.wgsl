// The steps before and after a reduction, in products and norms.

{% include "shared/four.wgsl" %}

// x / scale, where the scale is a power of two from 2^-126 to 2^126.
fn scaled_down(x: Floats, scale: Floats) -> Floats {
    let quotient = x * floats(0x7f000000u - words(scale));
    // Regrouped, its square would overflow.
    return floats(words(quotient) | Words(p.output.zero));
}

fn compute_reductions(code: u32, a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    let c = floats(c_bits);
    let d = floats(d_bits);
    var result = a;
    switch code {
        // No quotient can undo a factor of 0, so the gradient of a product counts zeros apart.
        case IsZero: { result = Floats(are_zero(a)); }
        case NonzeroOrOne: { result = select(a, ONES, are_zero(a)); }
        // `a` is the product's gradient, and `b` a factor. `c` is the product of the factors that
        // are not 0, and `d` counts the rest.
        case FactorGradient: {
            let others = Floats({% for i in range(4) %}rounded_quotient(c[{{ i }}], b[{{ i }}], p.output.zero), {% endfor %});
            let has_other_zero = d > Floats(are_zero(b));
            result = with_bits(a * select(others, c, are_zero(b)), Words(0u), has_other_zero);
        }
        case PowerOfTwoBelow: { result = floats(clamp(a_bits & INFINITIES, words(Floats(0x1p-126f)), words(Floats(0x1p126f)))); }
        case ScaledSquare: { result = scaled_down(a, b) * scaled_down(a, b); }
        // `a` is the norm's gradient, and `b` an element. The norm is `d` times the scale `c`.
        case NormGradient: { result = with_bits(a * (scaled_down(b, c) / d), Words(0u), are_zero(d)); }
        default: {}
    }
    return words(result);
}

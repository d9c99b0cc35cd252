// Other cheap functions of floats. In a gradient, `a` is that of the result.

{% include "shared/four.wgsl" %}

// Integers in the order of the floats, with both zeros at 0.
fn ranks(x: Floats) -> vec4<i32> {
    let magnitude = vec4<i32>(magnitudes(x));
    return select(magnitude, -magnitude, words(x) >= SIGNS);
}

fn smaller(x: Floats, y: Floats) -> Floats {
    return with_bits(y, words(x), are_nan(x) | ((x < y) & !are_nan(y)));
}

fn larger(x: Floats, y: Floats) -> Floats {
    return with_bits(y, words(x), are_nan(x) | ((x > y) & !are_nan(y)));
}

// 0 for less, 1 for equal, 2 for greater, and 3 if either is NaN.
fn relation(x: Floats, y: Floats) -> Words {
    let ordered = Words(ranks(x) >= ranks(y)) + Words(ranks(x) > ranks(y));
    return select(ordered, Words(3u), are_nan(x) | are_nan(y));
}

fn compute_arithmetic(code: u32, a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    let c = floats(c_bits);
    var result = a_bits;
    switch code {
        case Div: { result = words(quotients(a, b)); }
        case Minimum: { result = words(smaller(a, b)); }
        case Maximum: { result = words(larger(a, b)); }
        case Abs: { result = magnitudes(a); }
        case Clamp: { result = words(smaller(larger(a, b), c)); }
        // `c` has a bit for each relation that counts.
        case Compare: { result = (c_bits >> relation(a, b)) & Words(1u); }
        case Select: { result = select(b_bits, c_bits, a_bits == Words(0u)); }
        case Ties: { result = words(Floats((ranks(a) == ranks(b)) | (are_nan(a) & are_nan(b)))); }
        // Regrouped, this would square `c`, which may overflow.
        case DivisorGradient: { result = words(-a * (floats(words(b / c) | Words(p.output.zero)) / c)); }
        // All of it where `b` is larger than `c`, and half where they tie.
        case LargerGradient: { result = words(gated(a, 0.5 * Floats(min(relation(b, c), Words(2u))))); }
        case AbsGradient: { result = words(keep_nan(gated(a, Floats(sign(ranks(b)))), b)); }
        case ClampGradient: {
            let is_outside = (ranks(b) < ranks(c)) | (ranks(b) > ranks(floats(d_bits)));
            result = select(a_bits, Words(0u), is_outside & !are_nan(b));
        }
        default: {}
    }
    return result;
}

// Cheap functions that are made of steps or straight pieces.

{% include "shared/four.wgsl" %}

// The nearest f16, with ties to even.
fn nearest_half(x: Floats) -> Floats {
    let bits = magnitudes(x);
    let normal = (bits + 0xfffu + ((bits >> Words(13u)) & Words(1u))) & Words(0xffffe000u);
    let subnormal = round(abs(x) * 0x1p24f) * 0x1p-24f;
    let rounded = with_bits(subnormal, normal, bits >= words(Floats(0x1p-14f)));
    return keep_nan(with_sign(with_bits(rounded, INFINITIES, normal > words(Floats(65504.0))), x), x);
}

fn compute_piecewise(code: u32, a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    var result = a;
    switch code {
        case Floor: { result = floor(a); }
        case Ceil: { result = ceil(a); }
        case Round: { result = round(a); }
        case Sign: { result = keep_nan(select(with_sign(ONES, a), ZEROS, are_zero(a)), a); }
        case LeakyRelu: { result = select(a * b, a, a >= ZEROS); }
        case HardSigmoid: { result = keep_nan(saturate(a * b + floats(c_bits)), a); }
        case RoundToF16: { result = nearest_half(a); }
        // `b` is 1 if a negative infinity counts, and `c` if a positive one does.
        case IsInf: { return select(c_bits, b_bits, a_bits >= SIGNS) & Words(magnitudes(a) == INFINITIES); }
        default: {}
    }
    return words(result);
}

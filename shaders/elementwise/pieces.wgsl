// Cheap functions that only ONNX models use. Operations are numbered as `Function` numbers them,
// and any other number copies.

{% include "shared/four.wgsl" %}

const FLOOR = 500u;
const CEIL = 501u;
const ROUND = 502u;
const SIGN = 503u;
const PRELU = 504u;
const HARD_SIGMOID = 505u;
const ROUND_TO_F16 = 506u;
const IS_INF = 507u;

// The nearest f16, with ties to even.
fn nearest_half(x: Floats) -> Floats {
    let bits = magnitudes(x);
    let normal = (bits + 0xfffu + ((bits >> Words(13u)) & Words(1u))) & Words(0xffffe000u);
    let subnormal = round(abs(x) * 0x1p24f) * 0x1p-24f;
    let rounded = but(subnormal, normal, bits >= words(Floats(0x1p-14f)));
    return keep_nan(with_sign(but(rounded, INFINITIES, normal > words(Floats(65504.0))), x), x);
}

fn compute(a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    var result = a;
    switch p.operation {
        case FLOOR: { result = floor(a); }
        case CEIL: { result = ceil(a); }
        case ROUND: { result = round(a); }
        case SIGN: { result = keep_nan(select(with_sign(ONES, a), ZEROS, are_zero(a)), a); }
        case PRELU: { result = select(a * b, a, a >= ZEROS); }
        case HARD_SIGMOID: { result = keep_nan(saturate(a * b + floats(c_bits)), a); }
        case ROUND_TO_F16: { result = nearest_half(a); }
        // `b` is 1 if a negative infinity counts, and `c` if a positive one does.
        case IS_INF: { return select(c_bits, b_bits, a_bits >= SIGNS) & Words(magnitudes(a) == INFINITIES); }
        default: {}
    }
    return words(result);
}


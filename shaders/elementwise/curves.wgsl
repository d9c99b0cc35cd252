// Smooth functions of floats. In a gradient, `a` is that of the result.

{% include "shared/four.wgsl" %}
{% include "elementwise/logarithm.wgsl" %}

// Rounded as IEEE's is: WGSL's own gives a guess, which the remainder in integers corrects.
fn square_root(x: Floats) -> Floats {
    let o = octaves_of(x);
    let twos = o.exponent - vec4<i32>(o.one != vec4(0x800000));
    let square = Words(o.digits) << Words(twos & vec4(1));
    let rough = sqrt(Floats(vec4<i32>(square)) * 0x1p23f);
    let guess = Words(vec4<i32>(rough));
    let rest = bitcast<vec4<i32>>((square << Words(23u)) - guess * guess);
    let near = guess + bitcast<Words>(vec4<i32>(0.5 * Floats(rest) / rough));
    let left = bitcast<vec4<i32>>((square << Words(23u)) - near * near);
    let digits = near + Words(left > vec4<i32>(near)) - Words(left <= -vec4<i32>(near));
    let root = floats(digits + (Words((twos >> Words(1u)) + 126) << Words(23u)));
    return with_bits(with_bits(root, NANS, words(x) > INFINITIES), words(x), are_zero(x) | (words(x) == INFINITIES));
}

fn silu_slope(x: Floats) -> Floats {
    let gate = sigmoid(x);
    return gate + gated(x, gate * (1.0 - gate));
}

fn hard_swish_slope(x: Floats) -> Floats {
    return keep_nan(select(Floats(x > ZEROS), x / 3.0 + 0.5, abs(x) < Floats(3.0)), x);
}

fn compute_curves(code: u32, a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    let c = floats(c_bits);
    var result = a;
    switch code {
        case Exp: { result = exponential(a); }
        case Log: { result = logarithm(a); }
        case Sqrt: { result = square_root(a); }
        case Sigmoid: { result = sigmoid(a); }
        case Silu: { result = silu(a); }
        case HardSwish: { result = hard_swish(a); }
        // `b` is the line's largest value, and 1 + c its sum of exp(a - b). Regrouped, the sum would
        // lose the logarithm beside large values, so it goes through `magnitudes`.
        case LogSoftmax: {
            let log_total = select(logarithm(1.0 + c), log_of_one_plus(c), c < ONES);
            result = with_bits(-floats(magnitudes(b - a)) - log_total, NANS, !are_finite(b));
        }
        // In these two, `b` is the output.
        case SqrtGradient: { result = 0.5 * a / b; }
        case SigmoidGradient: { result = a * b * (1.0 - b); }
        case SiluGradient: { result = a * silu_slope(b); }
        case HardSwishGradient: { result = a * hard_swish_slope(b); }
        // `b` is the output, and `c` the line's sum of `a`.
        case LogSoftmaxGradient: { result = keep_nan(a - decay(b) * c, b); }
        default: {}
    }
    return words(result);
}

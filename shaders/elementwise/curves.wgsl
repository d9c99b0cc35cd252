// Smooth functions of floats. Operations are numbered as `Function` numbers them, and any other
// number copies. In a gradient, `a` is that of the result.

{% include "shared/four.wgsl" %}
{% include "elementwise/logarithm.wgsl" %}

const EXP = 200u;
const LOG = 201u;
const SQRT = 202u;
const SIGMOID = 203u;
const SILU = 204u;
const HARD_SWISH = 205u;
const LOG_SOFTMAX = 206u;
const SQRT_GRADIENT = 207u;
const SIGMOID_GRADIENT = 208u;
const SILU_GRADIENT = 209u;
const HARD_SWISH_GRADIENT = 210u;
const LOG_SOFTMAX_GRADIENT = 211u;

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
    return but(but(root, NANS, words(x) > INFINITIES), words(x), are_zero(x) | (words(x) == INFINITIES));
}

fn silu_slope(x: Floats) -> Floats {
    let gate = sigmoid(x);
    return gate + gated(x, gate * (1.0 - gate));
}

fn hard_swish_slope(x: Floats) -> Floats {
    return keep_nan(select(Floats(x > ZEROS), x / 3.0 + 0.5, abs(x) < Floats(3.0)), x);
}

fn compute(a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    let c = floats(c_bits);
    var result = a;
    switch p.operation {
        case EXP: { result = exponential(a); }
        case LOG: { result = logarithm(a); }
        case SQRT: { result = square_root(a); }
        case SIGMOID: { result = sigmoid(a); }
        case SILU: { result = silu(a); }
        case HARD_SWISH: { result = hard_swish(a); }
        // `b` is the line's largest value, and `c` its sum of exp(a - b). Regrouped, the sum would
        // lose log(c) beside large values, so it goes through `magnitudes`.
        case LOG_SOFTMAX: { result = but(-floats(magnitudes(b - a)) - logarithm(c), NANS, !are_finite(b)); }
        // In these two, `b` is the output.
        case SQRT_GRADIENT: { result = 0.5 * a / b; }
        case SIGMOID_GRADIENT: { result = a * b * (1.0 - b); }
        case SILU_GRADIENT: { result = a * silu_slope(b); }
        case HARD_SWISH_GRADIENT: { result = a * hard_swish_slope(b); }
        // `b` is the output, and `c` the line's sum of `a`.
        case LOG_SOFTMAX_GRADIENT: { result = keep_nan(a - decay(b) * c, b); }
        default: {}
    }
    return words(result);
}


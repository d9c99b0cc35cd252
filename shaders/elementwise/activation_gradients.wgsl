// The gradients of activations. `a` is that of the result, and `b` is the input unless a case says
// otherwise.

{% include "elementwise/gates.wgsl" %}

fn gelu_slope(x: Floats) -> Floats {
    let held = limited(x, 20.0);
    return normal_cdf(held) + 0.39894228 * held * decay(0.5 * held * held);
}

fn gelu_tanh_slope(x: Floats) -> Floats {
    let held = limited(x, 20.0);
    let logit = gelu_logit(held);
    let small = decay(logit);
    let logit_slope = 1.5957691 + 0.21406445 * held * held;
    return sigmoid(logit) + held * logit_slope * small / ((1.0 + small) * (1.0 + small));
}

fn mish_slope(x: Floats) -> Floats {
    let gate = hyperbolic_tangent(softplus(x));
    return gate + gated(x, (1.0 - gate * gate) * sigmoid(x));
}

fn compute_activation_gradients(code: u32, a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let b = floats(b_bits);
    let c = floats(c_bits);
    let is_positive = b > ZEROS;
    var slope = ONES;
    switch code {
        // `b` is the output.
        case TanhGradient: { slope = (1.0 - b) * (1.0 + b); }
        case ErfGradient: { slope = 1.1283792 * decay(b * b); }
        case GeluGradient: { slope = gelu_slope(b); }
        case GeluTanhGradient: { slope = gelu_tanh_slope(b); }
        case SoftplusGradient: { slope = sigmoid(b); }
        case SoftsignGradient: {
            let inverse = 1.0 / (1.0 + abs(limited(b, 1e30)));
            slope = inverse * inverse;
        }
        case MishGradient: { slope = mish_slope(b); }
        // In these two, `c` is the slope just below 0.
        case EluGradient: { slope = select(c * decay(b), ONES, is_positive); }
        case LeakyReluGradient: { slope = select(c, ONES, is_positive); }
        case LeakyReluSlopeGradient: { slope = select(b, ZEROS, is_positive); }
        // `b` is the output, and `c` the slope between its ends.
        case HardSigmoidGradient: { slope = select(ZEROS, c, is_positive & (b < ONES)); }
        default: { return a_bits; }
    }
    return words(keep_nan(gated(floats(a_bits), slope), b));
}

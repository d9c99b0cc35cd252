// Terms of losses, from a prediction `a`, a target `b` and a weight `c`, which shuts the term out
// if it is 0.

{% include "shared/four.wgsl" %}
{% include "loss/logistic.wgsl" %}

fn smooth_l1(error: Floats, beta: Floats) -> Floats {
    let is_near = magnitudes(error) < words(beta);
    return select(abs(error) - 0.5 * beta, 0.5 * error * (error / beta), is_near);
}

fn smooth_l1_slope(error: Floats, beta: Floats) -> Floats {
    let far = select(with_sign(ONES, error), ZEROS, are_zero(error));
    return keep_nan(select(far, error / beta, magnitudes(error) < words(beta)), error);
}

fn compute_losses(code: u32, a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    var term = a;
    switch code {
        case Weighted: {}
        case Counts: { return words(select(a, ZEROS, are_zero(floats(c_bits)))); }
        case Logistic: {
            check_targets(b, floats(c_bits));
            term = logistic(a, b);
        }
        case LogisticSlope: { term = sigmoid(a) - b; }
        case SmoothL1: { term = smooth_l1(a - b, floats(d_bits)); }
        case SmoothL1Slope: { term = smooth_l1_slope(a - b, floats(d_bits)); }
        default: { return a_bits; }
    }
    return words(gated(term, floats(c_bits)));
}

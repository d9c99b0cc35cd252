// Smooth activations.

{% include "elementwise/gates.wgsl" %}

fn softsign(x: Floats) -> Floats {
    let size = abs(limited(x, 1e30));
    return with_sign(min(size / (1.0 + size), ONES), x);
}

fn compute_activations(code: u32, a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    var result = a;
    switch code {
        case Tanh: { result = hyperbolic_tangent(a); }
        case Erf: { result = error_function(a); }
        case Gelu: { result = gated(a, normal_cdf(a)); }
        case GeluTanh: { result = gated(a, sigmoid(gelu_logit(a))); }
        case Softplus: { result = softplus(a); }
        case Softsign: { result = softsign(a); }
        case Mish: { result = gated(a, hyperbolic_tangent(softplus(a))); }
        // `b` is alpha.
        case Elu: { result = select(b * exp_minus_one(a), a, a > ZEROS); }
        case ScaledExp: { result = a * exponential(b - floats(c_bits)); }
        default: { return a_bits; }
    }
    return words(keep_nan(result, a));
}

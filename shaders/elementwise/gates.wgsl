// The S-shaped curves that activations and their gradients are made of.

{% include "elementwise/logarithm.wgsl" %}

fn hyperbolic_tangent(x: Floats) -> Floats {
    let q = x * x;
    let series = x * (1.0 + q * (-1.0 / 3.0 + q * (2.0 / 15.0 + q * (-17.0 / 315.0 + q * (62.0 / 2835.0)))));
    let small = decay(2.0 * x);
    return select(with_sign(1.0 - 2.0 * small / (1.0 + small), x), series, abs(x) < Floats(0.3));
}

// Far from 0, formula 7.1.26 of Abramowitz and Stegun.
fn error_function(x: Floats) -> Floats {
    let q = x * x;
    let series = 1.1283792 * x * (1.0 + q * (-1.0 / 3.0 + q * (0.1 + q * (-1.0 / 42.0 + q * (1.0 / 216.0 - q / 1320.0)))));
    let t = 1.0 / (1.0 + 0.3275911 * min(abs(x), Floats(16.0)));
    let tail = t * (0.2548296 + t * (-0.28449674 + t * (1.4214137 + t * (-1.453152 + t * 1.0614054))));
    return select(with_sign(1.0 - tail * decay(q), x), series, q < Floats(0.25));
}

fn normal_cdf(x: Floats) -> Floats {
    return 0.5 + 0.5 * error_function(0.70710678 * x);
}

// GELU's approximate gate, (1 + tanh(u)) / 2, is the sigmoid of this 2u.
fn gelu_logit(x: Floats) -> Floats {
    let held = limited(x, 20.0);
    return held * (1.5957691 + 0.071354816 * held * held);
}

fn softplus(x: Floats) -> Floats {
    return max(x, ZEROS) + log_of_one_plus(decay(x));
}

// Fused activations. A code of 0 stands for none, and a NaN stays a NaN.

{% include "shared/four.wgsl" %}

{% if smooth is defined %}
{% for name in activations %}
const {{ name }} = {{ loop.index0 + 2 }}u;
{% endfor %}

// The sigmoid of this is the normal distribution's, within 1e-7. So GELU takes little more code than
// SiLU. The coefficients are a minimax fit, weighted by their effect on GELU.
fn normal_logit(x: Floats) -> Floats {
    let held = limited(x, 8.0);
    let q = held * held;
    let tail = -1.10555892e-4 + q * (7.94622759e-6 + q * (-2.6729381e-7 + q * 3.61872824e-9));
    return held * (1.59576899 + q * (0.0726678227 + q * (-6.59094928e-5 + q * tail)));
}

fn activate(values: Floats, activation: u32) -> Floats {
    if (activation < Silu) | (activation == HardSwish) {
        return select(hard_swish(values), values, activation < Silu);
    }
    var logits = values;
    if activation == Gelu {
        logits = keep_nan(normal_logit(values), values);
    }
    let gate = sigmoid(logits);
    return select(gated(values, gate), gate, activation == Sigmoid);
}
{% else %}
fn activate(values: Floats, activation: u32) -> Floats {
    return select(values, ZEROS, Flags(activation != 0u) & (values <= ZEROS) & !are_nan(values));
}
{% endif %}

// Fused activations. A code of 0 stands for none, and a NaN stays a NaN.

{% include "shared/four.wgsl" %}

{% if smooth is defined %}
{% for name in activations %}
const {{ name }} = {{ loop.index + 1 }}u;
{% endfor %}

// The sigmoid of this is GELU's gate, so that it takes little more code than SiLU. For the normal
// distribution's, within 1e-7, the coefficients are a minimax fit, weighted by their effect on GELU.
fn gate_logit(x: Floats, by_tanh: bool) -> Floats {
    let held = limited(x, select(8.0, 12.0, by_tanh));
    let q = held * held;
    let tail = -1.10555892e-4 + q * (7.94622759e-6 + q * (-2.6729381e-7 + q * 3.61872824e-9));
    let slope = select(0.0726678227 + q * (-6.59094928e-5 + q * tail), Floats(0.071354816), by_tanh);
    return held * (1.59576899 + q * slope);
}

fn activate(values: Floats, activation: u32) -> Floats {
    if (activation < Silu) | (activation == HardSwish) {
        return select(hard_swish(values), values, activation < Silu);
    }
    var logits = values;
    if (activation == Gelu) | (activation == GeluTanh) {
        logits = keep_nan(gate_logit(values, activation == GeluTanh), values);
    }
    let gate = sigmoid(logits);
    return select(gated(values, gate), gate, activation == Sigmoid);
}
{% else %}
fn activate(values: Floats, activation: u32) -> Floats {
    // From -0 to minus infinity, or else nothing.
    let negatives = select(0u, 0x7f800001u, activation != 0u);
    return with_bits(values, Words(0u), (words(values) ^ SIGNS) < Words(negatives));
}
{% endif %}

// Fused activations. A code of 0 stands for none, and a NaN stays a NaN.

{% include "shared/four.wgsl" %}

fn activate(values: Floats, activation: u32) -> Floats {
{% if smooth is defined %}
    if activation == {{ silu_code }}u {
        return silu(values);
    }
    return select(hard_swish(values), values, activation == 0u);
{% else %}
    return select(values, ZEROS, Flags(activation != 0u) & (values <= ZEROS) & !are_nan(values));
{% endif %}
}


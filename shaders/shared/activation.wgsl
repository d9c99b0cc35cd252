// Activations, numbered as `Activation::code` numbers them. A NaN stays a NaN.

{% include "shared/four.wgsl" %}

const RELU = 1u;
const SILU = 2u;

fn activate(values: Floats, activation: u32) -> Floats {
{% if smooth is defined %}
    if activation == SILU {
        return silu(values);
    }
    return select(hard_swish(values), values, activation == 0u);
{% else %}
    return select(values, ZEROS, Flags(activation == RELU) & (values <= ZEROS) & !are_nan(values));
{% endif %}
}


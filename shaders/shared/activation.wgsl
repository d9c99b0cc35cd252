// Activations, numbered as `Activation::code` numbers them. A NaN stays a NaN.

const RELU = 1u;
const SILU = 2u;

fn activate(values: Floats, activation: u32) -> Floats {
    if activation <= RELU {
        return select(values, ZEROS, Flags(activation == RELU) & (values <= ZEROS) & !are_nan(values));
    }
    if activation == SILU {
        return silu(values);
    }
    return hard_swish(values);
}


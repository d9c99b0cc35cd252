// Activations, numbered as `Activation::code` numbers them. A NaN stays a NaN.

const RELU = 1u;

fn activate(value: f32, activation: u32) -> f32 {
    return select(value, 0.0, (activation == RELU) & (value <= 0.0) & !is_nan(value));
}


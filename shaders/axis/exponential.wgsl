// exp(value - largest), where `largest` is finite and no less than `value`, which may be -infinity.
fn relative_exp(value: f32, largest: f32) -> f32 {
    let difference = value - largest;
    return select(0.0, exp(difference), is_finite(value) && difference > -104.0);
}


// exp(value - largest), where `largest` is finite and no less than `value`, which may be -infinity.
fn relative_exp(value: f32, largest: f32) -> f32 {
    let difference = value - largest;
    // WGSL does not promise that exp(0) is 1.
    return select(0.0, select(exp(difference), 1.0, value == largest), is_finite(value) && difference > -104.0);
}

// The softmax of `value`, which is exactly 1 where its term is all of the line's `total`.
fn softmax_of(value: f32, largest: f32, total: f32) -> f32 {
    let term = relative_exp(value, largest);
    return select(min(term / total, 1.0), 1.0, term == total);
}


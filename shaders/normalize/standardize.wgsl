// Standardising by the moments of normalize/moments.wgsl. The kernel's `Params` has an `input`
// and an `epsilon`.

fn inverse_deviation(group: vec4<f32>) -> f32 {
    return inverseSqrt(group.z + p.epsilon);
}

fn centred(value: f32, group: vec4<f32>) -> f32 {
    // Regrouped, the remainder would be lost beside the mean.
    return opaque(value - group.x, p.input.zero) - group.y;
}

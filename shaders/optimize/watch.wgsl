// `value`, having set status word 0 if it is not finite. `zero` is a `Window`'s.
fn watched(value: f32, zero: u32) -> f32 {
    if !is_finite(opaque(value, zero)) {
        atomicStore(&status[0], 1u);
    }
    return value;
}

@group(0) @binding(5) var<storage, read_write> overflows: array<atomic<u32>>;

// `value`, having marked this weight's slot in `overflows` if it is not finite.
fn watched(value: f32) -> f32 {
    if !is_finite(opaque(value, p.overflows.zero)) {
        atomicStore(&overflows[at1(p.overflows, p.slot)], 1u);
    }
    return value;
}


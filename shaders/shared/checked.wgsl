// Arithmetic on i32 that tells when it overflows. It works on words, which may wrap.

fn sums_overflow(x: vec4<u32>, y: vec4<u32>) -> vec4<bool> {
    return ((x ^ (x + y)) & (y ^ (x + y))) >= vec4(0x80000000u);
}

// A product that wraps is off by at least 2^32, which even floats can tell.
fn products_overflow(x: vec4<u32>, y: vec4<u32>) -> vec4<bool> {
    let rough = vec4<f32>(bitcast<vec4<i32>>(x)) * vec4<f32>(bitcast<vec4<i32>>(y));
    return abs(rough - vec4<f32>(bitcast<vec4<i32>>(x * y))) > vec4(1e9);
}

// Status word 0 is set if an operation had no result. Words 1 and 2 are the operands of one such.
fn report_operands(x: u32, y: u32) {
    if atomicExchange(&status[0], 1u) == 0u {
        atomicStore(&status[1], x);
        atomicStore(&status[2], y);
    }
}

// Reports the first of four pairs of operands that `failed`, if any did.
fn report_first(failed: vec4<bool>, x: vec4<u32>, y: vec4<u32>) {
    if any(failed) {
        let first = firstTrailingBit(dot(vec4<u32>(failed), vec4(1u, 2u, 4u, 8u)));
        report_operands(x[first & 3u], y[first & 3u]);
    }
}

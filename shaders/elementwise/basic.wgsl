// The commonest functions of floats. They have a pipeline to themselves, since lavapipe works out
// every cheap case of a switch.

{% include "shared/four.wgsl" %}

fn compute_basic(code: u32, a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    let subtracts = code == Sub;
    var result = select(a_bits, words(a + select(b, -b, subtracts)), subtracts | (code == Add));
    result = select(result, words(a * b), code == Mul);
    // In the gradient, `a` is that of the ReLU's output `b`.
    let is_shut = (Flags(code == Relu) & (a <= ZEROS) & !are_nan(a)) | (Flags(code == ReluGradient) & are_zero(b));
    return select(result, Words(0u), is_shut);
}

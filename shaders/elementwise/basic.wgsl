// The commonest functions of floats. They have a pipeline to themselves, since lavapipe works out
// every cheap case of a switch.

{% include "shared/four.wgsl" %}

fn compute(a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    let subtracts = p.function_code == Sub;
    var result = select(a_bits, words(a + select(b, -b, subtracts)), subtracts | (p.function_code == Add));
    result = select(result, words(a * b), p.function_code == Mul);
    // In the gradient, `a` is that of the ReLU's output `b`.
    let is_shut = (Flags(p.function_code == Relu) & (a <= ZEROS) & !are_nan(a)) | (Flags(p.function_code == ReluGradient) & are_zero(b));
    return select(result, Words(0u), is_shut);
}

// The commonest functions of floats. They have a pipeline to themselves, since lavapipe works out
// every cheap case of a switch. Operations are numbered as `Function` numbers them, and any other
// number copies.

{% include "shared/four.wgsl" %}

const ADD = 0u;
const SUB = 1u;
const MUL = 2u;
const RELU = 3u;
const RELU_GRADIENT = 4u;

fn compute(a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    var result = select(a_bits, words(a + select(b, -b, p.operation == SUB)), p.operation <= SUB);
    result = select(result, words(a * b), p.operation == MUL);
    // In the gradient, `a` is that of the ReLU's output `b`.
    let is_shut = (Flags(p.operation == RELU) & (a <= ZEROS) & !are_nan(a)) | (Flags(p.operation == RELU_GRADIENT) & are_zero(b));
    return select(result, Words(0u), is_shut);
}


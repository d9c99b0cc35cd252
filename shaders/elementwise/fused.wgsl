// Cheap functions of three or four floats, which would else take several launches.

{% include "shared/four.wgsl" %}

fn compute_fused(code: u32, a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    let c = floats(c_bits);
    let d = floats(d_bits);
    var result = a_bits;
    switch code {
        case AddProduct: { result = words(a + d * b * c); }
        // From `a` to `b` by the weight `c`, and exact at both ends.
        case Lerp: {
            let is_near = abs(c) < Floats(0.5);
            let gap = floats(words(b - a) | Words(p.output.zero));
            result = words(select(b, a, is_near) + gap * select(c - 1.0, c, is_near));
        }
        // `d` where `b` is at most `c`, and else `a`.
        case Threshold: { result = select(a_bits, d_bits, (b <= c) & !are_nan(b)); }
        // `a` where `b` lies strictly between `c` and `d`, or is NaN.
        case Between: { result = select(a_bits, Words(0u), ((b <= c) | (b >= d)) & !are_nan(b)); }
        default: {}
    }
    return result;
}

// Between floats and the integers that stand for them. `b` is a scale, and `c` a zero point.

{% include "shared/four.wgsl" %}
{% include "shared/checked.wgsl" %}

fn compute_quantized(code: u32, a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let zero_point = bitcast<vec4<i32>>(c_bits);
    var bits = a_bits;
    var second = b_bits;
    var failed = Flags(false);
    switch code {
        // `d` is the least of the 256 results.
        case Quantize: {
            let steps = quotients(floats(a_bits), floats(b_bits));
            let least = bitcast<vec4<i32>>(d_bits);
            bits = bitcast<Words>(clamp(vec4<i32>(round(limited(steps, 512.0))) + zero_point, least, least + 255));
            failed = are_nan(steps);
        }
        case Dequantize: {
            let steps = Floats(bitcast<vec4<i32>>(a_bits)) - Floats(zero_point);
            bits = words(floats(words(steps) | Words(p.output.zero)) * floats(b_bits));
        }
        // `a` is an integer, and `b` a float that is whole and at most 2^24.
        case AddWhole: {
            second = bitcast<Words>(vec4<i32>(floats(b_bits)));
            bits = a_bits + second;
            failed = sums_overflow(a_bits, second);
        }
        default: {}
    }
    report_first(failed, a_bits, second);
    return bits;
}

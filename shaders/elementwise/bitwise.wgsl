// Functions of the bits of integers or floats.

{% include "shared/four.wgsl" %}

fn compute_bitwise(code: u32, a: Words, b: Words, c: Words, d: Words) -> Words {
    var bits = a;
    switch code {
        case BitAnd: { bits = a & b; }
        case BitOr: { bits = a | b; }
        case BitXor: { bits = a ^ b; }
        // A count that is negative or too large shifts every bit out.
        case ShiftRight: { bits = bitcast<Words>(bitcast<vec4<i32>>(a) >> min(b, Words(31u))); }
        // Into a narrower type, whose least value is `b`. `c` is the mask of its bits.
        case Wrap: { bits = ((a - b) & c) + b; }
        // Ties go to even.
        case RoundToBf16: {
            let rounded = (a + 0x7fffu + ((a >> Words(16u)) & Words(1u))) & Words(0xffff0000u);
            bits = select(rounded, NANS, are_nan(floats(a)));
        }
        default: {}
    }
    return bits;
}

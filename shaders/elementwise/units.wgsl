// The rarer activations. `b` and `c` are their attributes, in the standard's order.

{% include "elementwise/logarithm.wgsl" %}

fn compute_units(code: u32, a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    let c = floats(c_bits);
    var result = a;
    switch code {
        case Selu, Celu: {
            let unit = select(b * exp_minus_one(select(a, a / b, code == Celu)), a, a > ZEROS);
            result = select(unit, c * unit, code == Selu);
        }
        case ThresholdedRelu: { result = select(ZEROS, a, a > b); }
        case Shrink: { result = select(select(ZEROS, a - b, a > c), a + b, a < -c); }
        default: { return a_bits; }
    }
    return words(keep_nan(result, a));
}

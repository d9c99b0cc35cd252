// The gradient of a product. No quotient can undo a factor of 0, so zeros are counted apart.

{% include "shared/four.wgsl" %}

fn compute(a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    let c = floats(c_bits);
    let d = floats(d_bits);
    var result = a;
    switch p.function_code {
        case IsZero: { result = Floats(are_zero(a)); }
        case NonzeroOrOne: { result = select(a, ONES, are_zero(a)); }
        // `a` is the product's gradient, and `b` a factor. `c` is the product of the factors that
        // are not 0, and `d` counts the rest.
        case FactorGradient: {
            let others = Floats({% for i in range(4) %}rounded_quotient(c[{{ i }}], b[{{ i }}], p.output.zero), {% endfor %});
            let has_other_zero = d > Floats(are_zero(b));
            result = with_bits(a * select(others, c, are_zero(b)), Words(0u), has_other_zero);
        }
        default: {}
    }
    return words(result);
}

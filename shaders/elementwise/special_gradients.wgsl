// The gradients of the functions of `special.wgsl`. `a` is that of the result, and `b` the first input.

{% include "elementwise/trigonometry.wgsl" %}
{% include "elementwise/power.wgsl" %}

// 1 / (1 + x²), where x² may overflow.
fn arc_tangent_slope(x: Floats) -> Floats {
    let size = abs(limited(x, 1e30));
    let is_steep = size > ONES;
    let t = select(size, 1.0 / max(size, ONES), is_steep);
    return keep_nan(select(ONES, t * t, is_steep) / (1.0 + t * t), x);
}

fn power_slope(base: Floats, exponent: Floats) -> Floats {
    if all(words(exponent) == words(Floats(2.0))) {
        return 2.0 * base;
    }
    return gated(power(base, exponent - 1.0), exponent);
}

fn compute_special_gradients(code: u32, a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    let b = floats(b_bits);
    let c = floats(c_bits);
    let d = floats(d_bits);
    var result = a;
    switch code {
        case AtanGradient: { result = a * arc_tangent_slope(b); }
        case SinGradient: { result = a * cosine(b); }
        case CosGradient: { result = -a * sine(b); }
        // In the rest, `c` is the second input and `d` the output.
        case BaseGradient: { result = a * power_slope(b, c); }
        case ExponentGradient: {
            let is_flat = are_zero(b) & (c >= ZEROS) & !are_nan(c);
            result = with_bits(a * d * logarithm(b), Words(0u), is_flat);
        }
        case ModulusGradient: { result = -a * round((b - d) / c); }
        default: {}
    }
    return words(result);
}

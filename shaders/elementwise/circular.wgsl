// The tangent, the inverses of the sine and the cosine, and the angle of a point.

{% include "elementwise/trigonometry.wgsl" %}

fn compute_circular(code: u32, a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    var result = a;
    switch code {
        case Tan: { result = with_bits(sine(a) / cosine(a), NANS, !are_finite(a)); }
        case Asin, Acos: {
            let held = limited(a, 1.0);
            let below = sqrt(floats(magnitudes(1.0 - held)));
            let above = sqrt(floats(magnitudes(1.0 + held)));
            let is_sine = code == Asin;
            let angle = arc_tangent(select(below, held, is_sine) / max(select(above, below * above, is_sine), Floats(1e-30)));
            result = with_bits(select(2.0 * angle, angle, is_sine), NANS, magnitudes(a) > words(ONES));
        }
        // The angle of the point (b, a).
        case Atan2: {
            let b = floats(b_bits);
            let ratio = select(floats(magnitudes(quotients(a, b))), ONES, magnitudes(a) == magnitudes(b));
            let angle = select(arc_tangent(limited(ratio, 1e30)), ZEROS, are_zero(a));
            result = with_bits(with_sign(select(angle, PI - angle, b_bits >= SIGNS), a), NANS, are_nan(a) | are_nan(b));
        }
        default: {}
    }
    return words(result);
}

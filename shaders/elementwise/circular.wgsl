// The tangent, and the inverses of the sine and the cosine.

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
        default: {}
    }
    return words(result);
}

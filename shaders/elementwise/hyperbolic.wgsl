// The functions that are made of e^x - 1 or of log(1 + x), which keep their digits near 0.

{% include "elementwise/logarithm.wgsl" %}

const LOG_TWO = 0.6931472;

fn log_one_plus(x: Floats) -> Floats {
    return select(logarithm(1.0 + x), log_of_one_plus(x), magnitudes(x) < words(Floats(0.5)));
}

fn growing(code: u32, x: Floats) -> Floats {
    if code == Expm1 {
        return exp_minus_one(x);
    }
    // Past 20 the smaller term is lost, and halving first keeps the largest results finite.
    let size = floats(magnitudes(x));
    let is_large = size > Floats(20.0);
    let e = exp_minus_one(select(size, size - LOG_TWO, is_large));
    let share = e / (e + 1.0);
    let result = select(select(1.0 + 0.5 * e * share, 0.5 * (e + share), code == Sinh), e, is_large);
    return select(result, with_sign(result, x), code == Sinh);
}

fn inverse(code: u32, x: Floats) -> Floats {
    let size = floats(magnitudes(x));
    let near = min(size, Floats(1e9));
    let gap = floats(magnitudes(near - 1.0));
    var sum = near + near * near / (1.0 + sqrt(1.0 + near * near));
    sum = select(sum, gap + sqrt(gap * (near + 1.0)), code == Acosh);
    sum = select(sum, size, size > near);
    sum = select(select(sum, 2.0 * near / max(gap, Floats(1e-30)), code == Atanh), x, code == Log1p);
    let result = log_one_plus(sum);
    if code == Log1p {
        return result;
    }
    if code == Atanh {
        let ends = with_bits(0.5 * result, INFINITIES, magnitudes(x) == words(ONES));
        return with_bits(with_sign(ends, x), NANS, magnitudes(x) > words(ONES));
    }
    let whole = with_sign(select(result, result + LOG_TWO, size > near), x);
    return with_bits(whole, NANS, Flags(code == Acosh) & (x < ONES));
}

fn compute_hyperbolic(code: u32, a_bits: Words, b_bits: Words, c_bits: Words, d_bits: Words) -> Words {
    let a = floats(a_bits);
    var result = a;
    switch code {
        case Sinh, Cosh, Expm1: { result = growing(code, a); }
        case Asinh, Acosh, Atanh, Log1p: { result = inverse(code, a); }
        default: { return a_bits; }
    }
    return words(keep_nan(result, a));
}

// log(1 + x), for x above -1. Near 0, the built-in logarithm has few correct digits.
fn log_of_one_plus(x: Floats) -> Floats {
    let s = x / (2.0 + x);
    let q = s * s;
    let series = 2.0 * s * (1.0 + q * (1.0 / 3.0 + q * (0.2 + q * (1.0 / 7.0 + q / 9.0))));
    return select(log(1.0 + x), series, abs(x) < Floats(0.3));
}

fn logarithm(x: Floats) -> Floats {
    // A driver may flush a subnormal value, but its bits count units of 2^-149.
    let is_subnormal = magnitudes(x) < Words(0x00800000u);
    let far = log(select(x, Floats(words(x)), is_subnormal)) - select(ZEROS, Floats(103.27893), is_subnormal);
    var result = select(far, log_of_one_plus(x - 1.0), abs(x - 1.0) < Floats(0.3));
    result = but(result, INFINITIES, words(x) == INFINITIES);
    result = but(result, NANS, words(x) > INFINITIES);
    return but(result, INFINITIES | SIGNS, are_zero(x));
}

fn exponential(x: Floats) -> Floats {
    let result = select(exp(x), ZEROS, x < Floats(-104.0));
    return keep_nan(but(result, INFINITIES, x > Floats(88.72283)), x);
}


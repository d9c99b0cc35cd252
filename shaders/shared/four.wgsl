// Four floats at a time. Compilers may assume that no NaN or infinity occurs, so these are told
// by their bits, and made from bits.

alias Floats = vec4<f32>;
alias Words = vec4<u32>;
alias Flags = vec4<bool>;

const ZEROS = Floats(0.0);
const ONES = Floats(1.0);
const SIGNS = Words(0x80000000u);
const INFINITIES = Words(0x7f800000u);
const NANS = Words(0x7fc00000u);

fn words(x: Floats) -> Words {
    return bitcast<Words>(x);
}

fn floats(bits: Words) -> Floats {
    return bitcast<Floats>(bits);
}

fn magnitudes(x: Floats) -> Words {
    return words(x) & ~SIGNS;
}

fn are_nan(x: Floats) -> Flags {
    return magnitudes(x) > INFINITIES;
}

fn are_finite(x: Floats) -> Flags {
    return magnitudes(x) < INFINITIES;
}

fn are_zero(x: Floats) -> Flags {
    return magnitudes(x) == Words(0u);
}

// `x`, but for these bits where `chosen`.
fn but(x: Floats, bits: Words, chosen: Flags) -> Floats {
    return floats(select(words(x), bits, chosen));
}

// `result`, or NaN where `x` is.
fn keep_nan(result: Floats, x: Floats) -> Floats {
    return but(result, NANS, are_nan(x));
}

// The magnitude of `x` with the sign of `signed`.
fn with_sign(x: Floats, signed: Floats) -> Floats {
    return floats(magnitudes(x) | (words(signed) & SIGNS));
}

// exp(-|x|), which cannot overflow.
fn decay(x: Floats) -> Floats {
    return select(ZEROS, exp(-abs(x)), magnitudes(x) < words(Floats(104.0)));
}

fn sigmoid(x: Floats) -> Floats {
    let small = decay(x);
    return keep_nan(select(small, ONES, x > ZEROS) / (1.0 + small), x);
}

// `x * gate`, where a gate of 0 shuts out even an infinity.
fn gated(x: Floats, gate: Floats) -> Floats {
    return select(x * gate, ZEROS, are_zero(gate));
}

fn silu(x: Floats) -> Floats {
    return gated(x, sigmoid(x));
}

fn hard_swish(x: Floats) -> Floats {
    return keep_nan(gated(x, saturate(x * (1.0 / 6.0) + 0.5)), x);
}


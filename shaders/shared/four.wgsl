// Four floats at a time. Compilers may assume that no NaN or infinity occurs, so these are
// recognised by their bits, and made from bits. The kernel's `Params` has an `output`.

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

// The compiler does not know the mask, so tests of these hold for computed values too.
fn magnitudes(x: Floats) -> Words {
    return words(x) & Words(0x7fffffffu ^ p.output.zero);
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

// `x`, with these bits in its place where `chosen`.
fn with_bits(x: Floats, bits: Words, chosen: Flags) -> Floats {
    return floats(select(words(x), bits, chosen));
}

// `result`, or NaN where `x` is.
fn keep_nan(result: Floats, x: Floats) -> Floats {
    return with_bits(result, NANS, are_nan(x));
}

// The magnitude of `x` with the sign of `signed`.
fn with_sign(x: Floats, signed: Floats) -> Floats {
    return floats(magnitudes(x) | (words(signed) & SIGNS));
}

// `x`, held within `-bound..=bound`. A NaN becomes one of the ends.
fn limited(x: Floats, bound: f32) -> Floats {
    return with_sign(floats(min(magnitudes(x), words(Floats(bound)))), x);
}

// e^x, for |x| up to 104. A subnormal result is 0. WGSL's own may be 3 + 2|x| units off, even at 0.
fn power_of_e(x: Floats) -> Floats {
    let twos = x * 1.442695;
    let whole = round(twos);
    let f = twos - whole;
    let tail = 0.05550327 + f * (0.009618057 + f * (0.0013400428 + f * 0.00015461447));
    let bits = bitcast<vec4<i32>>(1.0 + f * (0.6931472 + f * (0.24022651 + f * tail)));
    let exponent = (bits >> Words(23u)) + vec4<i32>(whole);
    let scaled = bitcast<Words>(bits) + (bitcast<Words>(vec4<i32>(whole)) << Words(23u));
    return floats(select(Words(0u), scaled, exponent > vec4(0)));
}

// exp(-|x|), which cannot overflow.
fn decay(x: Floats) -> Floats {
    return power_of_e(-floats(min(magnitudes(x), words(Floats(104.0)))));
}

fn sigmoid(x: Floats) -> Floats {
    let small = decay(x);
    // A quotient that should be 1 or a half need not be.
    let lower = select(small / (1.0 + small), Floats(0.5), small == ONES);
    return keep_nan(select(lower, 1.0 - lower, x > ZEROS), x);
}

fn quotients(x: Floats, y: Floats) -> Floats {
    return Floats({% for i in range(4) %}rounded_quotient(x[{{ i }}], y[{{ i }}], p.output.zero), {% endfor %});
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


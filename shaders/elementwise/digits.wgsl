// Floats as integers, for functions that need more than 24 bits on the way.

{% include "shared/four.wgsl" %}

// A finite magnitude is its mantissa times 2^(exponent - 150).
fn exponents(x: Floats) -> Words {
    return max(magnitudes(x) >> Words(23u), Words(1u));
}

fn mantissas(x: Floats) -> Words {
    return magnitudes(x) - ((exponents(x) - 1u) << Words(23u));
}

// The upper 32 bits of a product.
fn high_words(x: Words, y: Words) -> Words {
    let half = Words(16u);
    let mask = Words(0xffffu);
    let first = (x >> half) * (y & mask) + (((x & mask) * (y & mask)) >> half);
    let second = (x & mask) * (y >> half) + (first & mask);
    return (x >> half) * (y >> half) + (first >> half) + (second >> half);
}

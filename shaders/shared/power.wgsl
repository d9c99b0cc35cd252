// Scaling by powers of two, on the bits, so that subnormal values count on every device.

// The bits of a finite value's magnitude, or of 2^149 times a subnormal one.
fn normal_bits(value: f32) -> u32 {
    let magnitude = bitcast<u32>(value) & 0x7fffffffu;
    return select(magnitude, bitcast<u32>(f32(i32(magnitude))), magnitude < 0x800000u);
}

// The floor of log2 |value|. For zero it is below all others.
fn exponent_of(value: f32) -> i32 {
    let is_subnormal = (bitcast<u32>(value) & 0x7f800000u) == 0u;
    return i32(normal_bits(value) >> 23u) - select(127, 276, is_subnormal);
}

// value * 2^power. It is zero below 2^-126, and stays below 2^61 so that products are finite.
fn times_power(value: f32, power: i32) -> f32 {
    let exponent = min(exponent_of(value) + power, 60) + 127;
    let digits = (bitcast<u32>(value) & 0x80000000u) | (normal_bits(value) & 0x7fffffu);
    let vanishes = (exponent <= 0) | (normal_bits(value) == 0u);
    return bitcast<f32>(select(digits | (u32(exponent) << 23u), 0u, vanishes));
}


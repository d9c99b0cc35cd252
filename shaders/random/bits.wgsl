// Random bits as a function of a key and a counter, so that no split of the work changes them.

// A bijection in which every input bit flips about half of the output's.
fn scramble(word: u32) -> u32 {
    var x = (word ^ (word >> 16u)) * 0x7feb352du;
    x = (x ^ (x >> 15u)) * 0x846ca68bu;
    return x ^ (x >> 16u);
}

fn random_bits(key: vec2<u32>, counter: u32) -> u32 {
    return scramble(scramble(counter ^ key.x) + key.y);
}

// One of 2^23 evenly spaced values, never 0 or 1.
fn random_fraction(key: vec2<u32>, counter: u32) -> f32 {
    return (f32(random_bits(key, counter) >> 9u) + 0.5) / 8388608.0;
}


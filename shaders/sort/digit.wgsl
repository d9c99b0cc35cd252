// The digit that one pass of the radix sort goes by.

const DIGITS = 16u;

fn digit_of(key: u32) -> u32 {
    return (key >> p.shift) % DIGITS;
}

// Helpers that keep branches and divisions out of hot loops.

// The input at `index`, or 0 for padding. Index 0 is always bound.
fn input_or_zero(index: u32, present: bool) -> f32 {
    return select(0.0, input[select(0u, index, present)], present);
}

// Adds two three-digit numbers, lowest digit first, whose lower two digits count up to `radix`.
fn advance(digits: vec3<u32>, by: vec3<u32>, radix: vec2<u32>) -> vec3<u32> {
    var sum = digits + by;
    let carry = sum.x >= radix.x;
    sum.x -= select(0u, radix.x, carry);
    sum.y += u32(carry);
    let second_carry = sum.y >= radix.y;
    sum.y -= select(0u, radix.y, second_carry);
    sum.z += u32(second_carry);
    return sum;
}

fn digits_of(flat: u32, radix: vec2<u32>) -> vec3<u32> {
    var index = flat;
    let low = take(&index, radix.x);
    let middle = take(&index, radix.y);
    return vec3(low, middle, index);
}


// Positive floats with 60 bits and no limit on the exponent, in integer arithmetic. They neither
// overflow nor underflow, and are the same on every device.

// (high + low / 2^30) / 2^30 * 2^exponent, where bit 29 is the top bit of `high`.
struct Wide {
    high: i32,
    low: i32,
    exponent: i32,
}

const LIMB = 0x3fffffff;

// `high` must be above zero.
fn wide_normalized(high: i32, low: i32, exponent: i32) -> Wide {
    let shift = 29 - firstLeadingBit(high);
    if shift < 0 {
        return Wide(high >> 1u, ((high & 1) << 29u) | (low >> 1u), exponent + 1);
    }
    let up = u32(shift);
    return Wide((high << up) | (low >> (30u - up)), (low << up) & LIMB, exponent - shift);
}

// The f32 with these bits, which have no sign.
fn wide_of(bits: i32) -> Wide {
    if bits == 0 {
        return Wide(0, 0, -1000);
    }
    let exponent = max(bits >> 23u, 1);
    return wide_normalized(bits - ((exponent - 1) << 23u), 0, exponent - 120);
}

// `large + sign * small`. To subtract, both must be f32 values, and differ.
fn wide_add(large: Wide, small: Wide, sign: i32) -> Wide {
    let down = u32(min(large.exponent - small.exponent, 60));
    var part = vec2(0, small.high >> (max(down, 30u) - 30u));
    if down < 30u {
        let spilled = (small.high << (30u - down)) & LIMB;
        part = vec2(small.high >> down, spilled | (small.low >> down));
    }
    let low = large.low + sign * part.y;
    return wide_normalized(large.high + sign * part.x + (low >> 30u), low & LIMB, large.exponent);
}

// The distance between two values of `order_of`, where `start < end`.
fn wide_distance(start: i32, end: i32) -> Wide {
    let large = wide_of(max(abs(start), abs(end)));
    let small = wide_of(min(abs(start), abs(end)));
    return wide_add(large, small, select(-1, 1, (start ^ end) < 0));
}

fn wide_digits(value: Wide) -> vec4<u32> {
    let digits = vec4(value.high >> 15u, value.high, value.low >> 15u, value.low);
    return vec4<u32>(digits & vec4(0x7fff));
}

fn wide_multiply(left: Wide, right: Wide) -> Wide {
    let a = wide_digits(left);
    let b = wide_digits(right);
    let middle = dot(a.xy, b.yx);
    let low = ((middle & 0x7fffu) << 15u) + dot(a.xyz, b.zyx) + (dot(a, b.wzyx) >> 15u);
    let high = a.x * b.x + (middle >> 15u) + (low >> 30u);
    return wide_normalized(i32(high), i32(low & u32(LIMB)), left.exponent + right.exponent);
}

fn wide_select(otherwise: Wide, chosen: Wide, condition: bool) -> Wide {
    return Wide(
        select(otherwise.high, chosen.high, condition),
        select(otherwise.low, chosen.low, condition),
        select(otherwise.exponent, chosen.exponent, condition),
    );
}

fn wide_greater(a: Wide, b: Wide) -> bool {
    let digits = select(a.low > b.low, a.high > b.high, a.high != b.high);
    return select(digits, a.exponent > b.exponent, a.exponent != b.exponent);
}


// Unsigned 64-bit integers: the low word, then the high one.
alias Wide = vec2<u32>;

fn wide_add(a: Wide, b: Wide) -> Wide {
    let low = a.x + b.x;
    return Wide(low, a.y + b.y + u32(low < a.x));
}

fn wide_sub(a: Wide, b: Wide) -> Wide {
    return Wide(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn wide_less(a: Wide, b: Wide) -> bool {
    return select(a.y < b.y, a.x < b.x, a.y == b.y);
}

fn wide_product(a: u32, b: u32) -> Wide {
    let low = Wide(a, b) & Wide(0xffffu);
    let high = Wide(a, b) >> Wide(16u);
    let inner = high.x * low.y + ((low.x * low.y) >> 16u);
    let outer = low.x * high.y + (inner & 0xffffu);
    return Wide(a * b, high.x * high.y + (inner >> 16u) + (outer >> 16u));
}

fn shift_left(a: Wide, bits: u32) -> Wide {
    let n = bits & 31u;
    let near = Wide(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n)));
    return select(near, Wide(0u, near.x), bits >= 32u);
}

// The lowest bit of the result is set if any set bit was shifted out.
fn shift_right_sticky(a: Wide, bits: u32) -> Wide {
    let capped = min(bits, 63u);
    let n = capped & 31u;
    let near = Wide((a.x >> n) | ((a.y << 1u) << (31u - n)), a.y >> n);
    let kept = select(near, Wide(near.y, 0u), capped >= 32u);
    return Wide(kept.x | u32(any(shift_left(kept, capped) != a)), kept.y);
}


// Positions are signed fixed-point numbers with 32 bits on each side of the point. An f32 has too
// few for a small theta, and would break ties differently from one device to the next.

{% include "shared/wide.wgsl" %}

alias Position = Wide;

// The product of an f32, given as bits, and a scale: a mantissa of 64 bits, and the power of two of
// its top bit. The host sees to it that the product is below 2^29.
fn scaled(bits: u32, scale: vec4<u32>) -> Wide {
    let exponent = (bits >> 23u) & 0xffu;
    let mantissa = select((bits << 8u) | 0x80000000u, 0u, exponent == 0u);
    let top = wide_add(wide_product(mantissa, scale.y), Wide(wide_product(mantissa, scale.x).y, 0u));
    // Two bits are kept for rounding, which makes whole numbers of products such as 3 * (1 / 3).
    let quarters = shift_right_sticky(top, 155u - exponent - scale.z);
    let rounded = wide_add(quarters, Wide(2u, 0u));
    let magnitude = Wide((rounded.x >> 2u) | (rounded.y << 30u), rounded.y >> 2u);
    return select(magnitude, wide_sub(Wide(), magnitude), bits >= 0x80000000u);
}

fn plus(a: Wide, b: Wide) -> Wide {
    return wide_add(a, b);
}

fn minus_times(a: Wide, b: Wide, factor: u32) -> Wide {
    return wide_sub(a, wide_add(wide_product(b.x, factor), Wide(0u, b.y * factor)));
}

// A coordinate, as `cell * CORNERS + rest - CORNERS`. The offset keeps `rest` positive.
struct Coordinate {
    cell: i32,
    rest: Wide,
}

// Splits at the nearest multiple of CORNERS, with ties going down.
fn nearest(position: Wide) -> Coordinate {
    const BIAS = 0x80000000u / CORNERS;
    const HALF = Wide((CORNERS % 2u) << 31u, CORNERS / 2u);
    let whole = position.y + BIAS * CORNERS;
    let above = Wide(position.x, whole % CORNERS);
    let rounds_up = wide_less(HALF, above);
    let cell = bitcast<i32>(whole / CORNERS - BIAS) + i32(rounds_up);
    return Coordinate(cell, above + Wide(0u, select(u32(CORNERS), 0u, rounds_up)));
}

fn has_less_rest(a: Coordinate, b: Coordinate) -> bool {
    return wide_less(a.rest, b.rest);
}

// How far it lies past the cell that is `turn` after its own.
fn offset_of(coordinate: Coordinate, turn: i32) -> f32 {
    let whole = i32(coordinate.rest.y) - (1 + turn) * CORNERS;
    return f32(whole) + f32(coordinate.rest.x) * 0x1p-32f;
}

// Angles as fractions of a full turn, in 64 bits. Their differences are exact, and so are right
// angles in degrees. WGSL promises its own sin and cos only to 2^-11.

{% include "shared/wide.wgsl" %}

alias Turn = Wide;

const QUARTER_TURN = Turn(0u, 0x40000000u);

// Four words of the binary digits of 1/360, or of 1/2π, which start 96 places before the point.
// They are shifted into place, because naga would copy an array to index it.
fn turns_per_unit(is_radian: bool, first_word: u32) -> vec4<u32> {
    let head = vec4(0u, 0u, 0u, select(0x00b60b60u, 0x28be60dbu, is_radian));
    let body = select(
        vec4(0xb60b60b6u, 0x0b60b60bu, 0x60b60b60u, 0xb60b60b6u),
        vec4(0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u),
        is_radian,
    );
    let tail = select(vec2(0x0b60b60bu, 0x60b60b60u), vec2(0x4f10e410u, 0x7f9458eau), is_radian);
    let four = select(head, body, first_word >= 4u);
    let next = select(body.xyz, vec3(tail, 0u), first_word >= 4u);
    let by_two = (first_word & 2u) != 0u;
    let words = select(four, vec4(four.zw, next.xy), by_two);
    return select(words, vec4(words.yzw, select(next.x, next.z, by_two)), (first_word & 1u) != 0u);
}

fn is_negative(value: Wide) -> bool {
    return value.y >= 0x80000000u;
}

fn negated_if(value: Wide, condition: bool) -> Wide {
    return select(value, wide_sub(Wide(0u), value), condition);
}

fn signed_to_f32(value: Wide) -> f32 {
    let magnitude = vec2<f32>(negated_if(value, is_negative(value)));
    return (magnitude.y * 4294967296.0 + magnitude.x) * select(1.0, -1.0, is_negative(value));
}

// The clockwise turn of any finite angle. `angles` is `Angles::code`. Digits of the factor that
// give whole turns are skipped, so a large angle is as exact as a small one.
fn turn_of(angle: f32, angles: u32) -> Turn {
    let bits = bitcast<u32>(angle);
    let digits = (bits & 0x7fffffu) | 0x800000u;
    let start = clamp((bits >> 23u) & 0xffu, 54u, 254u) - 54u;
    let words = turns_per_unit((angles & 1u) != 0u, start >> 5u);
    let factor = (words.xyz << vec3(start & 31u)) | ((words.yzw >> vec3(1u)) >> vec3(31u - (start & 31u)));
    let low = wide_product(digits, factor.z);
    let turn = wide_add(wide_product(digits, factor.y), Wide(low.y + (low.x >> 31u), digits * factor.x));
    return negated_if(turn, (bits >> 31u) != (angles >> 1u));
}

// The nearest number of quarter turns, from 0 to 3.
fn quarters_of(turn: Turn) -> u32 {
    return (turn.y + 0x20000000u) >> 30u;
}

// What is left beside them: an eighth of a turn at most, with a sign.
fn past_quarters(turn: Turn) -> Turn {
    return Turn(turn.x, turn.y - (quarters_of(turn) << 30u));
}

// The cosine and sine, each to about 1e-7 of its own value.
fn direction_of(turn: Turn) -> vec2<f32> {
    let x = signed_to_f32(past_quarters(turn)) * (6.283185307179586 / 18446744073709551616.0);
    let z = x * x;
    let cosine = 1.0 + z * (-0.5 + z * (1.0 / 24.0 + z * (-1.0 / 720.0 + z * (1.0 / 40320.0 - z * (1.0 / 3628800.0)))));
    let sine = x + x * z * (-1.0 / 6.0 + z * (1.0 / 120.0 + z * (-1.0 / 5040.0 + z * (1.0 / 362880.0))));
    let quarters = quarters_of(turn);
    let direction = select(vec2(cosine, sine), vec2(-sine, cosine), (quarters & 1u) != 0u);
    return select(direction, -direction, quarters >= 2u);
}

// a * b / 2^64, at most 3 too low.
fn high_product(a: Wide, b: Wide) -> Wide {
    let crossed = wide_add(Wide(wide_product(a.x, b.y).y, 0u), Wide(wide_product(a.y, b.x).y, 0u));
    return wide_add(wide_product(a.y, b.y), crossed);
}

// Signed, with 62 bits of fraction.
struct FineDirection {
    cosine: Wide,
    sine: Wide,
}

// The cosine and sine to about 1e-18, by their series in 64 bits of fraction.
fn fine_direction_of(turn: Turn) -> FineDirection {
    const QUARTER_PI = Wide(0x2168c234u, 0xc90fdaa2u);
    let rest = past_quarters(turn);
    let x = shift_left(high_product(shift_left(negated_if(rest, is_negative(rest)), 2u), QUARTER_PI), 1u);
    let z = high_product(x, x);
    // 1/2! - z/4! + ... and 1/3! - z/5! + ...
{% for name, factorials in [
    ["even", [6402373705728000, 20922789888000, 87178291200, 479001600, 3628800, 40320, 720, 24, 2]],
    ["odd", [355687428096000, 1307674368000, 6227020800, 39916800, 362880, 5040, 120, 6]],
] %}
    var {{ name }} = Wide(0u);
{% for factorial in factorials %}
{% set term = 18446744073709551615 // factorial %}
    {{ name }} = wide_sub(Wide({{ term % 4294967296 }}u, {{ term // 4294967296 }}u), high_product(z, {{ name }}));
{% endfor %}
{% endfor %}
    let cosine = wide_sub(Wide(0u, 0x40000000u), shift_right_sticky(high_product(z, even), 2u));
    let magnitude = shift_right_sticky(wide_sub(x, high_product(x, high_product(z, odd))), 2u);
    let sine = negated_if(magnitude, is_negative(rest));
    let quarters = quarters_of(turn);
    let swaps = (quarters & 1u) != 0u;
    return FineDirection(
        negated_if(select(cosine, sine, swaps), swaps != (quarters >= 2u)),
        negated_if(select(sine, cosine, swaps), quarters >= 2u),
    );
}


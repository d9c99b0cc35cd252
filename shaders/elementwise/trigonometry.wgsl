// Sines and cosines of angles of any size, and the arc tangent.

{% include "elementwise/digits.wgsl" %}

const PI = 3.14159265358979;

// 32 bits of 1 / 2π, from `start` bits after the 2^32s place.
fn bits_of_inverse_turn(start: Words) -> Words {
    var high = Words(0u);
    var low = Words(0u);
    let word = start >> Words(5u);
{% for bits in ["28be60db", "9391054a", "7f09d5f4", "7d4d3770", "36d8a566", "4f10e410"] %}
    low = select(low, Words(0x{{ bits }}u), word == Words({{ loop.index0 }}u));
    high = select(high, Words(0x{{ bits }}u), word == Words({{ loop.index }}u));
{% endfor %}
    let shift = start & Words(31u);
    return (high << shift) | ((low >> Words(1u)) >> (31u - shift));
}

// sin(|x| + quarters * π / 2). Whole turns drop out of an integer product, so any size is right.
fn shifted_sine(x: Floats, quarters: u32) -> Floats {
    let start = max(exponents(x), Words(118u)) - 118u;
    let m = mantissas(x);
    let fine = bits_of_inverse_turn(start + 32u);
    let turn = m * bits_of_inverse_turn(start) + high_words(m, fine);
    let is_small = abs(x) < Floats(0.75);
    let quarter = select((turn + 0x20000000u) >> Words(30u), Words(0u), is_small);
    let rest = Floats(bitcast<vec4<i32>>(turn - (quarter << Words(30u)))) + Floats(m * fine) * 0x1p-32f;
    let r = select(rest * (PI * 0x1p-31), abs(x), is_small);
    let q = r * r;
    let odd = r * (1.0 + q * (-1.0 / 6.0 + q * (1.0 / 120.0 + q * (-1.0 / 5040.0 + q / 362880.0))));
    let even = 1.0 + q * (-0.5 + q * (1.0 / 24.0 + q * (-1.0 / 720.0 + q / 40320.0)));
    let phase = quarter + quarters;
    let value = select(odd, even, (phase & Words(1u)) != Words(0u));
    return with_bits(select(value, -value, (phase & Words(2u)) != Words(0u)), NANS, !are_finite(x));
}

fn sine(x: Floats) -> Floats {
    return floats(words(shifted_sine(x, 0u)) ^ (words(x) & SIGNS));
}

fn cosine(x: Floats) -> Floats {
    return shifted_sine(x, 1u);
}

fn arc_tangent(x: Floats) -> Floats {
    let size = min(abs(x), Floats(1e30));
    let is_steep = size > Floats(2.4142137);
    let is_flat = size < Floats(0.41421357);
    let t = select(select((size - 1.0) / (size + 1.0), -1.0 / size, is_steep), size, is_flat);
    let start = select(select(Floats(PI / 4.0), Floats(PI / 2.0), is_steep), ZEROS, is_flat);
    let q = t * t;
    let tail = 1.0 / 9.0 + q * (-1.0 / 11.0 + q * (1.0 / 13.0 - q / 15.0));
    return with_sign(start + t * (1.0 + q * (-1.0 / 3.0 + q * (0.2 + q * (-1.0 / 7.0 + q * tail)))), x);
}

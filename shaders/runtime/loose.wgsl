// Arithmetic that is about as wrong as WGSL allows, for tests. The operands' bits choose the
// direction of each error, so results repeat.

{% for n in range(1, 5) %}
{% set F = "f32" if n == 1 else "vec" ~ n ~ "<f32>" %}
{% set U = "u32" if n == 1 else "vec" ~ n ~ "<u32>" %}
fn loose_flush_{{ n }}(x: {{ F }}) -> {{ F }} {
    let bits = bitcast<{{ U }}>(x);
    return bitcast<{{ F }}>(select(bits, bits & {{ U }}(0x80000000u), (bits & {{ U }}(0x7f800000u)) == {{ U }}(0u)));
}

// 1 or -1.
fn loose_side_{{ n }}(x: {{ F }}) -> {{ F }} {
    let mixed = bitcast<{{ U }}>(x) * 0x9e3779b1u;
    return select({{ F }}(1.0), {{ F }}(-1.0), (mixed ^ (mixed >> {{ U }}(15u))) * 0x85ebca6bu >= {{ U }}(0x80000000u));
}

// A normal `x`, moved by `units` in the last place, but never up past a power of two.
fn loose_moved_{{ n }}(x: {{ F }}, units: {{ F }}, seed: {{ F }}) -> {{ F }} {
    let bits = bitcast<{{ U }}>(x);
    let exponent = bits & {{ U }}(0x7f800000u);
    let up = bits + {{ U }}(units);
    let rises = (loose_side_{{ n }}(seed) > {{ F }}(0.0)) & ((up & {{ U }}(0x7f800000u)) == exponent);
    let is_normal = exponent - 0x01000000u < {{ U }}(0x7e800000u);
    return bitcast<{{ F }}>(select(bits, select(bits - {{ U }}(units), up, rises), is_normal));
}

// Within 2.5 units. The product is perturbed where it would be right.
fn loose_divide_{{ n }}(a: {{ F }}, b: {{ F }}) -> {{ F }} {
    let product = a * loose_flush_{{ n }}(1.0 / b);
    return select(product, product * (1.0 + loose_side_{{ n }}(a + 3.0 * b) * 0x1p-23f), product == a / b);
}

fn loose_inverse_sqrt_{{ n }}(x: {{ F }}) -> {{ F }} {
    return loose_moved_{{ n }}(sqrt(1.0 / x), {{ F }}(1.0), x);
}

fn loose_sqrt_{{ n }}(x: {{ F }}) -> {{ F }} {
    return sqrt(x) * (1.0 + loose_side_{{ n }}(x) * 0x1p-22f);
}

// e^rest * 2^whole, within 3 + 2|x| units. The series leaves the driver's own error out.
fn loose_scaled_{{ n }}(rest: {{ F }}, whole: {{ F }}, x: {{ F }}) -> {{ F }} {
    let tail = 1.0 / 24.0 + rest * (1.0 / 120.0 + rest * (1.0 / 720.0 + rest * (1.0 / 5040.0)));
    let series = 1.0 + rest * (1.0 + rest * (0.5 + rest * (1.0 / 6.0 + rest * tail)));
    let bits = bitcast<{{ U }}>(series) + (({{ U }}(whole + 256.0) - 256u) << {{ U }}(23u));
    return loose_moved_{{ n }}(bitcast<{{ F }}>(bits), 1.0 + 2.0 * abs(x), x);
}

fn loose_exp_{{ n }}(x: {{ F }}) -> {{ F }} {
    let whole = round(x * 1.442695);
    let rest = clamp(x - whole * 0.693359375, {{ F }}(-1.0), {{ F }}(1.0)) + whole * 2.1219444e-4;
    return select(exp(x), loose_scaled_{{ n }}(rest, whole, x), abs(x) < {{ F }}(87.0));
}

fn loose_exp2_{{ n }}(x: {{ F }}) -> {{ F }} {
    return select(exp2(x), loose_scaled_{{ n }}((x - round(x)) * 0.6931472, round(x), x), abs(x) < {{ F }}(125.0));
}

// With lavapipe's own error, within 2^-21 from 0.5 to 2, and 3 units elsewhere.
{% for name in ["log", "log2"] %}
fn loose_{{ name }}_{{ n }}(x: {{ F }}) -> {{ F }} {
    let near = {{ name }}(x) + loose_side_{{ n }}(x) * {{ "0x1.6p-22f" if name == "log" else "0x1.2p-22f" }};
    return select(loose_moved_{{ n }}({{ name }}(x), {{ F }}(1.0), x), near, abs(x - 1.25) <= {{ F }}(0.75));
}
{% endfor %}

fn loose_pow_{{ n }}(x: {{ F }}, y: {{ F }}) -> {{ F }} {
    return loose_exp2_{{ n }}(y * loose_log2_{{ n }}(x));
}

// Within 2^-11.
{% for name in ["sin", "cos"] %}
fn loose_{{ name }}_{{ n }}(x: {{ F }}) -> {{ F }} {
    return {{ name }}(x) + loose_side_{{ n }}(x) * 0x1.fp-12f;
}
{% endfor %}
{% endfor %}

// Functions of i32. One whose result does not exist, or does not fit, reports its operands.

{% include "shared/four.wgsl" %}
{% include "shared/checked.wgsl" %}

const INT_ZEROS = Words(0u);
const INT_ONES = Words(1u);

struct Outcome {
    bits: Words,
    failed: Flags,
}

fn negated(x: Words, chosen: Flags) -> Words {
    return select(x, INT_ZEROS - x, chosen);
}

// Backends differ on the signed forms, so this divides magnitudes.
fn divide(code: u32, x: Words, y: Words) -> Outcome {
    let whole = negated(x, x >= SIGNS) / max(negated(y, y >= SIGNS), INT_ONES);
    let quotient = negated(whole, (x ^ y) >= SIGNS);
    if code == IntegerDiv {
        return Outcome(quotient, (y == INT_ZEROS) | ((x == SIGNS) & (y == ~INT_ZEROS)));
    }
    let rest = x - quotient * y;
    let takes_sign = Flags(code == IntegerMod) & (rest != INT_ZEROS) & ((rest ^ y) >= SIGNS);
    return Outcome(select(rest, rest + y, takes_sign), y == INT_ZEROS);
}

// A negative power is a quotient, rounded toward zero.
fn power(base: Words, exponent: Words) -> Outcome {
    var bits = INT_ONES;
    var failed = Flags(false);
    for (var bit = 31u; bit > 0u; bit--) {
        let factor = select(INT_ONES, base, (exponent & Words(1u << (bit - 1u))) != INT_ZEROS);
        let partial = bits * factor;
        failed |= products_overflow(bits, factor) | products_overflow(partial, bits);
        bits *= partial;
    }
    let is_inverse = exponent >= SIGNS;
    let vanishes = is_inverse & (base != INT_ONES) & (base != ~INT_ZEROS);
    return Outcome(select(bits, INT_ZEROS, vanishes), (failed & !is_inverse) | (is_inverse & (base == INT_ZEROS)));
}

fn truncate(bits: Words) -> Outcome {
    let fits = (magnitudes(floats(bits)) < words(Floats(2147483648.0))) | (bits == words(Floats(-2147483648.0)));
    return Outcome(bitcast<Words>(vec4<i32>(floats(select(INT_ZEROS, bits, fits)))), !fits);
}

// `base` to the power of a float, rounded toward zero. `rough` is that power in floats, whose 24
// bits may not be enough. It can be whole only if the exponent is, once the base's whole square
// roots are taken.
fn real_power(base: Words, exponent: Floats, rough: Words) -> Outcome {
    var root = base;
    var count = exponent;
    for (var step = 0u; step < 4u; step++) {
        let next = Words(round(sqrt(Floats(root))));
        let goes_on = (root < SIGNS) & (next * next == root) & (floor(count) != count);
        root = select(root, next, goes_on);
        count = select(count, 2.0 * count, goes_on);
    }
    let whole = truncate(words(count));
    let is_whole = !whole.failed & (floor(count) == count);
    let exact = power(root, whole.bits);
    let other = truncate(rough);
    let failed = (is_whole & exact.failed) | (!is_whole & other.failed);
    return Outcome(select(other.bits, exact.bits, is_whole), failed);
}

fn compute_integers(code: u32, a: Words, b: Words, c: Words, d: Words) -> Words {
    let x = bitcast<vec4<i32>>(a);
    let y = bitcast<vec4<i32>>(b);
    // Not an `Outcome`: naga gives a struct in a variable a layout that SPIR-V forbids.
    var bits = a;
    var failed = Flags(false);
    switch code {
        case IntegerAdd: { bits = a + b; failed = sums_overflow(a, b); }
        case IntegerSub: { bits = a - b; failed = ((a ^ b) & (a ^ (a - b))) >= SIGNS; }
        case IntegerMul: { bits = a * b; failed = products_overflow(a, b); }
        case IntegerDiv, IntegerFmod, IntegerMod: { let result = divide(code, a, b); bits = result.bits; failed = result.failed; }
        case IntegerMinimum: { bits = select(a, b, y < x); }
        case IntegerMaximum: { bits = select(a, b, y > x); }
        case IntegerAbs: { bits = negated(a, a >= SIGNS); failed = a == SIGNS; }
        case IntegerClamp: { bits = bitcast<Words>(min(max(x, y), bitcast<vec4<i32>>(c))); }
        // `c` has a bit for each of less, equal and greater.
        case IntegerCompare: { bits = (c >> (Words(x >= y) + Words(x > y))) & INT_ONES; }
        case ToFloat: { bits = words(Floats(x)); }
        case FromFloat: { let result = truncate(a); bits = result.bits; failed = result.failed; }
        // `c` has a bit for each number of true operands.
        case Logic: { bits = (c >> (min(a, INT_ONES) + min(b, INT_ONES))) & INT_ONES; }
        case IntegerPow: { let result = power(a, b); bits = result.bits; failed = result.failed; }
        case RealPow: { let result = real_power(a, floats(b), c); bits = result.bits; failed = result.failed; }
        // `a` is a label, `b` the number of classes, and `c` the class of this element.
        case OneHot: { bits = words(Floats(a == c)); failed = a >= b; }
        default: {}
    }
    report_first(failed, a, b);
    return bits;
}

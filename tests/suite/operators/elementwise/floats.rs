//! Each function of floats, to five digits in every element, over the whole range.

use std::f64::consts::PI;

use inbounds::ops::{self, Comparison};
use inbounds::{Tensor, internals};

use super::{BINARY, OfOne, OfTwo, UNARY, hard_swish, larger};
use crate::support::{Array, Random, gpu};

/// Special values, and then random ones of every size. None is subnormal, which drivers may flush.
fn values(count: usize) -> Vec<f64> {
    let special = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 31.0, 32.0, 65_519.0, 65_520.0, 1e-7, 3e38];
    let special = special.into_iter().chain([0.9999, 1.0001, PI, PI / 2.0, f64::INFINITY]);
    let mut random = Random::new(5);
    let random = (0..count).map(|at| random.between(-1.0, 1.0) * [1.5, 7.0, 126.0][at % 3]);
    let sizes = special.chain(random.map(f64::exp2)).map(|size| f64::from(size as f32));
    sizes.flat_map(|size| [size, -size]).chain([f64::NAN]).collect()
}

/// All pairs of values, as a column and a row.
fn pairs() -> [Array; 2] {
    let values = values(30);
    [[values.len(), 1], [1, values.len()]].map(|shape| Array::new(shape, values.clone()))
}

#[track_caller]
fn check(name: &str, [a, b]: &[Array; 2], result: &Tensor, define: impl Fn(f64, f64) -> f64) {
    let [a, b] = [a, b].map(|array| array.broadcast_to(result.shape()).values);
    for ((a, b), got) in a.into_iter().zip(b).zip(Array::read(result).values) {
        let want = f64::from(define(a, b) as f32);
        let is_close = want.is_finite() && (got - want).abs() <= 2e-5 * want.abs() + 1e-35;
        let is_same = got == want || (got.is_nan() && want.is_nan());
        assert!(is_close || is_same, "{name}({a:e}, {b:e}) is {got:e}, not {want:e}");
    }
}

/// By Simpson's rule.
fn erf(x: f64) -> f64 {
    let step = x.clamp(-6.0, 6.0) / 200.0;
    let weight = |i: i32| if i % 200 == 0 { 1.0 } else { f64::from(2 + i % 2 * 2) };
    let terms = (0..=200).map(|i| weight(i) * (-(f64::from(i) * step).powi(2)).exp());
    terms.sum::<f64>() * step / 3.0 * 2.0 / PI.sqrt()
}

#[test]
fn functions_of_one_float() {
    let values = values(900);
    let inputs = [Array::new([values.len()], values), Array::zeros([])];
    let input = inputs[0].upload(gpu());
    for (name, apply, define) in UNARY {
        check(name, &inputs, &apply(&input).unwrap(), |x, _| define(x));
    }
    let hidden: &[(_, OfOne)] = &[
        ("neg", |x| -x),
        ("sign", |x| if x == 0.0 { 0.0 } else { x.signum() }),
        ("reciprocal", f64::recip),
        ("floor", f64::floor),
        ("ceil", f64::ceil),
        ("round", f64::round_ties_even),
        ("tanh", f64::tanh),
        ("erf", erf),
        ("sin", f64::sin),
        ("cos", f64::cos),
        ("atan", f64::atan),
        ("softplus", |x| larger(x, 0.0) + (-x.abs()).exp().ln_1p()),
        ("leaky_relu", |x| larger(x, x / 4.0)),
        ("hard_sigmoid", |x| (x / 4.0 + 0.5).clamp(0.0, 1.0)),
        ("hard_swish", hard_swish),
        ("round_to_f16", |x| half::f16::from_f64(x).to_f64()),
        ("is_nan", |x| x.is_nan().into()),
        ("is_minus_infinity", |x| (x == f64::NEG_INFINITY).into()),
    ];
    for &(name, define) in hidden {
        let result = internals::math(name, &input, &input).unwrap().unwrap();
        check(name, &inputs, &result, |x, _| define(x));
    }
}

#[test]
fn functions_of_two_floats() {
    let inputs = pairs();
    let [a, b] = inputs.each_ref().map(|array| array.upload(gpu()));
    for (name, apply, define) in BINARY {
        check(name, &inputs, &apply(&a, &b).unwrap(), define);
    }
    let hidden: &[(_, OfTwo)] = &[
        ("pow", f64::powf),
        ("fmod", |a, b| a % b),
        ("mod", |a, b| if (a % b) * b < 0.0 { a % b + b } else { a % b }),
        ("prelu", |a, b| if a >= 0.0 { a } else { a * b }),
    ];
    for &(name, define) in hidden {
        check(name, &inputs, &internals::math(name, &a, &b).unwrap().unwrap(), define);
    }
}

type Holds = fn(&f64, &f64) -> bool;

pub const COMPARISONS: [(Comparison, Holds); 6] = [
    (Comparison::Equal, f64::eq),
    (Comparison::NotEqual, f64::ne),
    (Comparison::Less, f64::lt),
    (Comparison::LessOrEqual, f64::le),
    (Comparison::Greater, f64::gt),
    (Comparison::GreaterOrEqual, f64::ge),
];

#[test]
fn floats_compare_as_in_rust() {
    let inputs = pairs();
    let [a, b] = inputs.each_ref().map(|array| array.upload(gpu()));
    for (how, holds) in COMPARISONS {
        let result = ops::compare(&a, how, &b).unwrap();
        check(&format!("{how:?}"), &inputs, &result, |a, b| holds(&a, &b).into());
    }
}

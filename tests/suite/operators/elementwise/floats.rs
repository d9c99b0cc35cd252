//! Each function of floats, to five digits in every element, over the whole range.

use std::f64::consts::PI;

use inbounds::Tensor;
use inbounds::ops::{self, Comparison};

use super::{BINARY, CONVERSIONS, UNARY};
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
        // Towards their lower ends these gates are differences of nearly equal numbers.
        let floor = match name {
            "gelu" | "gelu_tanh" => 2e-7 * a.abs(),
            "hardsigmoid" => 1e-7,
            _ => 0.0,
        };
        let is_close = want.is_finite() && (got - want).abs() <= 2e-5 * want.abs() + floor + 1e-35;
        let is_same = got == want || (got.is_nan() && want.is_nan());
        assert!(is_close || is_same, "{name}({a:e}, {b:e}) is {got:e}, not {want:e}");
    }
}

#[test]
fn functions_of_one_float() {
    let values = values(900);
    let inputs = [Array::new([values.len()], values), Array::zeros([])];
    let input = inputs[0].upload(gpu());
    for &(name, apply, define) in UNARY.iter().chain(CONVERSIONS) {
        check(name, &inputs, &apply(&input).unwrap(), |x, _| define(x));
    }
}

#[test]
fn functions_of_two_floats() {
    let inputs = pairs();
    let [a, b] = inputs.each_ref().map(|array| array.upload(gpu()));
    for &(name, apply, define) in BINARY {
        check(name, &inputs, &apply(&a, &b).unwrap(), define);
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

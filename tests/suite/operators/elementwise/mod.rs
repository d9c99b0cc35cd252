//! Broadcasting and gradients. Single values are in `exact`, `floats` and `integers`.

mod exact;
mod floats;
mod integers;

use std::f64::consts::{PI, SQRT_2};

use inbounds::ops::{self, Comparison};
use inbounds::{DType, Result, Tensor};
use proptest::prelude::*;

use crate::support::{Array, Random, assert_refused, check_gradients, gpu, gpus, seeded};

pub type OfOne = fn(f64) -> f64;
pub type OfTwo = fn(f64, f64) -> f64;
pub type Unary = (&'static str, fn(&Tensor) -> Result<Tensor>, OfOne);
pub type Binary = (&'static str, fn(&Tensor, &Tensor) -> Result<Tensor>, OfTwo);

/// As `f64::max`, but a NaN wins.
pub fn larger(a: f64, b: f64) -> f64 {
    if a > b || a.is_nan() { a } else { b }
}

pub fn smaller(a: f64, b: f64) -> f64 {
    -larger(-a, -b)
}

pub fn silu(x: f64) -> f64 {
    larger(x, f64::MIN) / (1.0 + (-x).exp())
}

pub fn hard_swish(x: f64) -> f64 {
    if x <= -3.0 { 0.0 } else { x * ((x + 3.0).clamp(0.0, 6.0) / 6.0) }
}

/// By Simpson's rule.
pub fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let step = x / 200.0;
    let weight = |i: i32| if i % 200 == 0 { 1.0 } else { f64::from(2 + i % 2 * 2) };
    let terms = (0..=200).map(|i| weight(i) * (-(f64::from(i) * step).powi(2)).exp());
    terms.sum::<f64>() * step / 3.0 * 2.0 / PI.sqrt()
}

fn softplus(x: f64) -> f64 {
    larger(x, 0.0) + (-x.abs()).exp().ln_1p()
}

/// `x * gate`, with its limit of 0 at −∞.
fn gated(x: f64, gate: f64) -> f64 {
    if x == f64::NEG_INFINITY { 0.0 } else { x * gate }
}

pub fn gelu(x: f64) -> f64 {
    gated(x, 0.5 + 0.5 * erf(x / SQRT_2))
}

pub fn gelu_tanh(x: f64) -> f64 {
    gated(x, 0.5 + 0.5 * ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

pub const UNARY: &[Unary] = &[
    ("exp", ops::exp, f64::exp),
    ("log", ops::log, f64::ln),
    ("sqrt", ops::sqrt, f64::sqrt),
    ("abs", ops::abs, f64::abs),
    ("sigmoid", ops::sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
    ("silu", ops::silu, silu),
    ("relu", ops::relu, |x| larger(x, 0.0)),
    ("clamp", |x| ops::clamp(x, -0.5, 0.75), |x| x.clamp(-0.5, 0.75)),
    ("neg", ops::neg, |x| -x),
    ("sign", ops::sign, |x| if x == 0.0 { 0.0 } else { x.signum() }),
    ("reciprocal", ops::reciprocal, f64::recip),
    ("floor", ops::floor, f64::floor),
    ("ceil", ops::ceil, f64::ceil),
    ("round", ops::round, f64::round_ties_even),
    ("sin", ops::sin, f64::sin),
    ("cos", ops::cos, f64::cos),
    ("atan", ops::atan, f64::atan),
    ("tanh", ops::tanh, f64::tanh),
    ("erf", ops::erf, erf),
    ("gelu", ops::gelu, gelu),
    ("gelu_tanh", ops::gelu_tanh, gelu_tanh),
    ("softplus", ops::softplus, softplus),
    ("softsign", ops::softsign, |x| if x.is_infinite() { x.signum() } else { x / (1.0 + x.abs()) }),
    ("mish", ops::mish, |x| gated(x, softplus(x).tanh())),
    ("elu", |x| ops::elu(x, 1.5), |x| if x > 0.0 { x } else { 1.5 * x.exp_m1() }),
    ("hardsigmoid", ops::hardsigmoid, |x| (x / 6.0 + 0.5).clamp(0.0, 1.0)),
    ("hardswish", ops::hardswish, hard_swish),
];

/// Those whose results have no gradient, or not that of the function.
pub const CONVERSIONS: &[Unary] = &[
    ("round_to_f16", ops::round_to_f16, |x| half::f16::from_f64(x).to_f64()),
    ("isnan", ops::isnan, |x| x.is_nan().into()),
    ("isinf", ops::isinf, |x| x.is_infinite().into()),
];

pub const BINARY: &[Binary] = &[
    ("add", |a, b| ops::add(a, b), |a, b| a + b),
    ("sub", |a, b| ops::sub(a, b), |a, b| a - b),
    ("mul", |a, b| ops::mul(a, b), |a, b| a * b),
    ("div", |a, b| ops::div(a, b), |a, b| a / b),
    ("minimum", |a, b| ops::minimum(a, b), smaller),
    ("maximum", |a, b| ops::maximum(a, b), larger),
    ("pow", |a, b| ops::pow(a, b), f64::powf),
    ("fmod", |a, b| ops::fmod(a, b), |a, b| a % b),
    (
        "remainder",
        |a, b| ops::remainder(a, b),
        |a, b| if (a % b) * b < 0.0 { a % b + b } else { a % b },
    ),
    ("leaky_relu", |a, b| ops::leaky_relu(a, b), |a, b| if a >= 0.0 { a } else { a * b }),
];

/// Values at least a quarter from 0, and positive if the function `name` needs that.
pub fn domain(name: &str, array: &Array) -> Array {
    let needs_positive = ["log", "sqrt", "pow"].contains(&name);
    array.map(|x| {
        (x.abs() * 4.0 + 0.25).copysign(if needs_positive { 1.0 } else { x }) as f32 as f64
    })
}

#[test]
fn each_function_has_its_gradient() {
    let mut random = Random::new(1);
    for &(name, apply, define) in UNARY {
        let input = domain(name, &random.array([3, 37]));
        check_gradients(name, &[input], |a| a[0].map(define), |t| apply(&t[0]));
    }
    for &(name, apply, define) in BINARY {
        let inputs = [&[2, 1, 19][..], &[5, 1]].map(|shape| domain(name, &random.array(shape)));
        let whole = |array: &Array| array.broadcast_to([2, 5, 19]);
        let define = |a: &[Array]| whole(&a[0]).zip(&whole(&a[1]), define);
        check_gradients(name, &inputs, define, |t| apply(&t[0], &t[1]));
    }
}

#[test]
fn numbers_stand_for_every_element() {
    let input = Random::new(2).array([7, 5]);
    let define = |a: &[Array]| a[0].map(|x| (((x * 0.5 - 1.0) / 4.0).max(-0.3) + 2.0).min(1.8));
    check_gradients("numbers", &[input], define, |t| {
        let scaled = ops::div(&ops::sub(&ops::mul(&t[0], 0.5)?, 1)?, 4f32)?;
        ops::minimum(&ops::add(&ops::maximum(&scaled, -0.3)?, 2)?, 1.8)
    });
}

/// Selects between inputs that have the sizes of `shape` where the bits of their `masks` are set.
fn check_broadcast(shape: &[usize], masks: [u8; 3], seed: u64) {
    let mut random = Random::new(seed);
    let [condition, a, b] = masks.map(|mask| {
        let sizes =
            (0..shape.len()).map(|axis| if mask >> axis & 1 == 1 { shape[axis] } else { 1 });
        random.array(sizes.skip_while(|&size| size == 1).collect::<Vec<_>>())
    });
    let shapes = [&condition.shape, &a.shape, &b.shape];
    let size = |back: usize| {
        shapes.iter().filter_map(|s| s.iter().nth_back(back).copied()).min_by_key(|&size| size == 1)
    };
    let shape: Vec<_> = (0..shape.len()).rev().filter_map(size).collect();
    let (flags, upstream) = (condition.broadcast_to(&shape), random.array(&shape));

    let (mut output, mut gradients) = (upstream.clone(), [&a, &b].map(|x| Array::zeros(&x.shape)));
    let sources = Array::sources(&a.shape, &shape).zip(Array::sources(&b.shape, &shape));
    for (at, (of_a, of_b)) in sources.enumerate() {
        let (side, source) = if flags.values[at] > 0.0 { (0, of_a) } else { (1, of_b) };
        output.values[at] = [&a, &b][side].values[source];
        gradients[side].values[source] += upstream.values[at];
    }
    for gpu in gpus() {
        let condition = ops::compare(&condition.upload(gpu), Comparison::Greater, 0).unwrap();
        let [a, b] = [&a, &b].map(|array| array.upload(gpu).tracked());
        let result = ops::select(&condition, &a, &b).unwrap();
        assert_eq!(Array::read(&result), output);
        let found = result.backward_with(&upstream.upload(gpu)).unwrap();
        gradients[0].assert_matches(found.get(&a).unwrap(), "grad_a");
        gradients[1].assert_matches(found.get(&b).unwrap(), "grad_b");
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn any_shapes_broadcast(shape in prop::collection::vec(1..4usize, 0..=8), masks: [u8; 3], seed: u64) {
        check_broadcast(&shape, masks, seed);
    }

    #[test]
    fn long_dimensions_broadcast(shape in [0..4usize, 1..70usize, 1..170usize], masks: [u8; 3], seed: u64) {
        check_broadcast(&shape, masks, seed);
    }
}

#[test]
fn inputs_may_take_turns_in_all_eight_dimensions_or_be_one_long_line() {
    check_broadcast(&[2, 3, 2, 2, 3, 2, 2, 3], [0b0110_0110, 0b0101_0101, 0b1010_1010], 1);
    for len in [1023, 1024, 1025, 5001] {
        check_broadcast(&[len], [1, 1, 0], 2);
    }
}

#[test]
fn select_has_its_gradient_and_shuts_out_the_other_side() {
    let inputs = [(); 2].map(|()| Random::new(3).array([2, 3]));
    let flags = Array::new([2, 1], vec![0.0, -7.0]);
    let define = |a: &[Array]| Array::new([2, 3], [&a[1].values[..3], &a[0].values[3..]].concat());
    check_gradients("select", &inputs, define, |t| {
        ops::select(&flags.upload_i32(t[0].gpu()), &t[0], &t[1])
    });

    let flags = flags.upload_i32(gpu());
    let picked = ops::select(&flags, f32::NAN, 2).unwrap().to_vec::<f32>().unwrap();
    assert!(picked[0] == 2.0 && picked[1].is_nan());
    assert_eq!(ops::select(&flags, 1, i32::MIN).unwrap().to_vec::<i32>().unwrap(), [i32::MIN, 1]);
}

#[test]
fn gradients_at_kinks_are_pytorch_s() {
    let x = Tensor::from_slice(gpu(), [3], &[-1.0f32, 0.0, 1.0]).unwrap().tracked();
    for (result, want) in [
        (ops::abs(&x), [-1.0, 0.0, 1.0]),
        (ops::relu(&x), [0.0, 0.0, 1.0]),
        (ops::maximum(&x, 0), [0.0, 0.5, 1.0]),
        (ops::minimum(&x, 0), [1.0, 0.5, 0.0]),
        (ops::clamp(&x, 0, 1), [0.0, 1.0, 1.0]),
        (ops::cast(&x, DType::F32), [1.0; 3]),
        (ops::round_to_f16(&x), [1.0; 3]),
        (ops::floor(&x), [0.0; 3]),
        (ops::leaky_relu(&x, 0.25), [0.25, 0.25, 1.0]),
        (ops::elu(&ops::mul(&x, 200).unwrap(), 2), [0.0, 400.0, 200.0]),
        (ops::hardsigmoid(&ops::mul(&x, 3).unwrap()), [0.0, 0.5, 0.0]),
        (ops::pow(&x, 0), [0.0; 3]),
        (ops::pow(&x, 1), [1.0; 3]),
        (ops::pow(&x, 2), [-2.0, 0.0, 2.0]),
        (ops::pow(&x, 3), [3.0, 0.0, 3.0]),
        (ops::pow(&Tensor::zeros(gpu(), [3]).unwrap(), &ops::add(&x, 1).unwrap()), [0.0; 3]),
    ] {
        let gradients = ops::sum_all(&result.unwrap()).unwrap().backward().unwrap();
        assert_eq!(gradients.get(&x).unwrap().to_vec::<f32>().unwrap(), want);
    }
    assert!(!ops::cast(&x, DType::I32).unwrap().is_tracked());
    assert!(!ops::compare(&x, Comparison::Less, &x).unwrap().is_tracked());
}

#[test]
fn gradients_of_activations_reach_their_limits() {
    let sizes = [200.0, 1e13, 3e38, f64::INFINITY];
    let input = Array::new([2, 4], [sizes.map(|size| -size), sizes].concat());
    for (names, limit) in [
        (&["tanh", "erf", "atan", "softsign", "hardsigmoid"][..], 0.0),
        (&["gelu", "gelu_tanh", "softplus", "mish", "elu", "hardswish"], 1.0),
    ] {
        for (name, apply, _) in UNARY.iter().filter(|function| names.contains(&function.0)) {
            let (x, ones) = (input.upload(gpu()).tracked(), input.map(|_| 1.0).upload(gpu()));
            let gradients = apply(&x).unwrap().backward_with(&ones).unwrap();
            let want = input.map(|x| if x > 0.0 { limit } else { 0.0 });
            want.assert_matches(gradients.get(&x).unwrap(), name);
        }
    }
}

#[test]
fn operands_that_do_not_match_are_refused() {
    let a = Tensor::zeros(gpu(), [2, 3]).unwrap();
    let whole = Tensor::full(gpu(), [2, 3], 1).unwrap();
    assert_refused!(ops::add(&a, &a.reshape([3, 2]).unwrap()), Shape, ["add", "[3, 2]", "[2, 3]"]);
    assert_refused!(ops::add(&a, &whole), DType, ["i32", "f32"]);
    assert_refused!(ops::exp(&whole), DType, ["exp", "i32"]);
    assert_refused!(ops::select(&a, 1, 2), DType, ["select", "condition", "i32"]);
    assert_refused!(ops::mul(&whole, 0.5), InvalidArgument, ["mul", "0.5", "cast"]);
    assert_refused!(ops::mul(&a, 1e39), InvalidArgument, ["1e39"]);
    assert_refused!(ops::clamp(&a, 2, 1), InvalidArgument, ["clamp", "2.0", "1.0"]);
    assert_refused!(ops::clamp(&whole, 0, f64::NAN), InvalidArgument, ["NaN"]);
    assert_refused!(ops::leaky_relu(&a, 1e39), InvalidArgument, ["leaky_relu", "slope", "1e39"]);
    assert_refused!(ops::elu(&a, 1e39), InvalidArgument, ["elu", "alpha"]);
    assert_refused!(ops::logical_and(&a, &a), DType, ["logical_and", "i32"]);
    let elsewhere = Tensor::zeros(gpus()[1], [2, 3]).unwrap();
    assert_refused!(ops::add(&a, &elsewhere), WrongDevice, ["add", "to_gpu"]);
    let [row, column] = [[1, 1 << 16], [1 << 16, 1]].map(|s| Tensor::zeros(gpu(), s).unwrap());
    assert_refused!(ops::add(&row, &column), TooLarge, ["add", "[65536, 65536]"]);
}

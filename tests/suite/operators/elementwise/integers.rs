//! Each function of integers is exact, or an error.

use inbounds::{DType, Result, Tensor, internals, ops};

use super::floats::COMPARISONS;
use crate::support::{assert_refused, gpu, gpus};

const VALUES: [i32; 14] =
    [0, 1, -1, 2, -2, 7, -7, 31, 46_341, -46_340, 65_536, -32_768, i32::MAX, i32::MIN];

fn line<T: inbounds::Element>(values: &[T]) -> Tensor {
    Tensor::from_slice(gpu(), [values.len()], values).unwrap()
}

/// All pairs that have a result go in one call, and each of the others in its own.
fn check(
    name: &str,
    apply: impl Fn(&Tensor, &Tensor) -> Result<Tensor>,
    define: impl Fn(i32, i32) -> Option<i32>,
) {
    let pairs = VALUES.into_iter().flat_map(|a| VALUES.map(|b| (a, b)));
    let (good, bad): (Vec<_>, Vec<_>) = pairs.partition(|&(a, b)| define(a, b).is_some());
    let (a, b): (Vec<_>, Vec<_>) = good.iter().copied().unzip();
    let got = apply(&line(&a), &line(&b)).unwrap().to_vec::<i32>().unwrap();
    for ((a, b), got) in good.into_iter().zip(got) {
        assert_eq!(Some(got), define(a, b), "{name}({a}, {b})");
    }
    let results = bad.iter().map(|&(a, b)| apply(&line(&[1, a]), &line(&[1, b])).unwrap());
    for (result, (a, _)) in results.collect::<Vec<_>>().into_iter().zip(&bad) {
        assert_refused!(result.to_vec::<i32>(), InvalidData, [name, &a.to_string()]);
    }
}

#[test]
fn arithmetic_never_wraps() {
    check("add", |a, b| ops::add(a, b), i32::checked_add);
    check("sub", |a, b| ops::sub(a, b), i32::checked_sub);
    check("mul", |a, b| ops::mul(a, b), i32::checked_mul);
    check("div", |a, b| ops::div(a, b), i32::checked_div);
    check("minimum", |a, b| ops::minimum(a, b), |a, b| Some(a.min(b)));
    check("maximum", |a, b| ops::maximum(a, b), |a, b| Some(a.max(b)));
    check("abs", |a, _| ops::abs(a), |a, _| a.checked_abs());
    check("relu", |a, _| ops::relu(a), |a, _| Some(a.max(0)));
    check("clamp", |a, _| ops::clamp(a, f64::NEG_INFINITY, 5), |a, _| Some(a.min(5)));
    for (how, holds) in COMPARISONS {
        let define = |a: i32, b: i32| Some(holds(&a.into(), &b.into()).into());
        check("compare", |a, b| ops::compare(a, how, b), define);
    }
}

#[test]
fn nor_does_that_of_onnx() {
    type Checked = fn(i32, i32) -> Option<i32>;
    let hidden: &[(_, Checked)] = &[
        ("neg", |a, _| a.checked_neg()),
        ("sign", |a, _| Some(a.signum())),
        ("not", |a, _| Some((a == 0).into())),
        ("and", |a, b| Some((a != 0 && b != 0).into())),
        ("or", |a, b| Some((a != 0 || b != 0).into())),
        ("xor", |a, b| Some(((a != 0) != (b != 0)).into())),
        ("fmod", |a, b| (b != 0).then(|| a.wrapping_rem(b))),
        ("mod", |a, b| {
            let [a, b] = [a, b].map(f64::from);
            (b != 0.0).then(|| (a - (a / b).floor() * b) as i32)
        }),
        ("pow", |a, b| match b {
            0.. => a.checked_pow(b as u32),
            _ => (a != 0).then(|| f64::from(a).powf(b.into()) as i32),
        }),
    ];
    for &(name, define) in hidden {
        check(name, |a, b| internals::math(name, a, b).unwrap(), define);
    }
}

#[test]
fn a_fault_names_its_operands_in_any_launch() {
    let mut divisors = vec![1; 3001];
    divisors[2999] = 0;
    for gpu in gpus() {
        let divisors = Tensor::from_slice(gpu, [3001], &divisors).unwrap();
        let quotients = ops::div(&Tensor::full(gpu, [1], 12).unwrap(), &divisors).unwrap();
        assert_refused!(quotients.to_vec::<i32>(), InvalidData, ["12 / 0", "division by zero"]);
    }
    let product = ops::mul(&line(&[65_536]), 65_536).unwrap();
    assert_refused!(product.to_vec::<i32>(), InvalidData, ["65536 * 65536 overflows i32"]);
}

#[test]
fn casts_round_toward_zero_and_refuse_what_does_not_fit() {
    let cast = |values: &[f32]| ops::cast(&line(values), DType::I32)?.to_vec::<i32>();
    let fitting = cast(&[1.9, -1.9, -0.0, 2_147_483_520.0, -2_147_483_648.0]);
    assert_eq!(fitting.unwrap(), [1, -1, 0, 2_147_483_520, i32::MIN]);
    for value in [2_147_483_648.0, -2_147_483_904.0, f32::INFINITY, f32::NAN] {
        assert_refused!(cast(&[0.0, value]), InvalidData, ["cast", &format!("{value:?}")]);
    }
    let floats = ops::cast(&line(&VALUES), DType::F32).unwrap();
    assert_eq!(floats.to_vec::<f32>().unwrap(), VALUES.map(|value| value as f32));
}

//! Each function of integers is exact, or an error.

use inbounds::{DType, Result, Tensor, ops};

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
fn nor_do_powers_remainders_and_logic() {
    check("neg", |a, _| ops::neg(a), |a, _| a.checked_neg());
    check("sign", |a, _| ops::sign(a), |a, _| Some(a.signum()));
    check("logical_not", |a, _| ops::logical_not(a), |a, _| Some((a == 0).into()));
    check("logical_and", |a, b| ops::logical_and(a, b), |a, b| Some((a != 0 && b != 0).into()));
    check("logical_or", |a, b| ops::logical_or(a, b), |a, b| Some((a != 0 || b != 0).into()));
    check("logical_xor", |a, b| ops::logical_xor(a, b), |a, b| Some(((a != 0) != (b != 0)).into()));
    check("fmod", |a, b| ops::fmod(a, b), |a, b| (b != 0).then(|| a.wrapping_rem(b)));
    let floored = |a, b| {
        let [a, b] = [a, b].map(f64::from);
        (b != 0.0).then(|| (a - (a / b).floor() * b) as i32)
    };
    check("remainder", |a, b| ops::remainder(a, b), floored);
    let power = |a: i32, b: i32| match b {
        0.. => a.checked_pow(b as u32),
        _ => (a != 0).then(|| f64::from(a).powf(b.into()) as i32),
    };
    check("pow", |a, b| ops::pow(a, b), power);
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

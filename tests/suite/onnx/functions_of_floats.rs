//! The trigonometric and hyperbolic functions and the activations that only models have.

use super::builder::{FLOAT, node};
use super::{floats, run_node};
use crate::support::Array;

type Definition = fn(f64) -> f64;

#[test]
fn each_keeps_its_digits_near_zero_and_far_out() {
    let sizes = [0.0, 1e-20, 1e-6, 3e-3, 0.1, 0.4, 0.75, 0.999, 1.001, 1.4, 3.0, 20.0, 80.0, 1e20];
    let all = sizes.iter().flat_map(|&x: &f32| [f64::from(x), f64::from(-x)]);
    let cases: [(&str, Definition); 12] = [
        ("Tan", f64::tan),
        ("Asin", f64::asin),
        ("Acos", f64::acos),
        ("Sinh", f64::sinh),
        ("Cosh", f64::cosh),
        ("Asinh", f64::asinh),
        ("Acosh", f64::acosh),
        ("Atanh", f64::atanh),
        ("Selu", |x| 1.050_701 * if x > 0.0 { x } else { 1.673_263_2 * x.exp_m1() }),
        ("Celu", |x| if x > 0.0 { x } else { x.exp_m1() }),
        ("ThresholdedRelu", |x| if x > 1.0 { x } else { 0.0 }),
        ("Shrink", |x| if x.abs() > 0.5 { x } else { 0.0 }),
    ];
    for (op, definition) in cases {
        let points: Vec<_> = all.clone().filter(|x| op != "Tan" || x.abs() < 100.0).collect();
        let x = Array::new([points.len()], points);
        let y = run_node(node(&format!("y = {op} a")), &[floats(&x)], FLOAT).unwrap();
        for (&x, &got) in x.values.iter().zip(&y.values) {
            let want = f64::from(definition(x) as f32);
            let is_right = match want.is_finite() {
                true => (got - want).abs() <= 1e-4 * want.abs(),
                false => got == want || got.is_nan() && want.is_nan(),
            };
            assert!(is_right, "{op}({x:e}) is {got:e}, not {want:e}");
        }
    }
}

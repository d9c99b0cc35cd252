//! The pass in `src/gpu/hooks/loose` applies each relaxation that it lists, and no more than WGSL
//! allows.

use inbounds::{Gpu, Tensor, internals};

use crate::support::{Random, assert_refused, gpu, is_child, run_as_child};

const VARIABLE: &str = "INBOUNDS_TEST_ARITHMETIC";

/// What `body` returns for each row, whose values it knows as `a`, `b` and `c`.
fn run(body: &str, rows: &[[f32; 3]]) -> Vec<f32> {
    let source = format!(
        "struct Params {{ elements: Span, input: Window, output: Window }}
        @group(0) @binding(0) var<storage, read> input: array<f32>;
        @group(0) @binding(1) var<storage, read_write> output: array<f32>;
        fn compute(a: f32, b: f32, c: f32) -> f32 {{ {body} }}
        @compute @workgroup_size(64)
        fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
            if id.x < len(p.elements) {{
                let first = at1(p.input, id.x / 3u * 3u);
                output[at1(p.output, id.x)] = compute(input[first], input[first + 1u], input[first + 2u]);
            }}
        }}"
    );
    let input = Tensor::from_slice(gpu(), [3 * rows.len()], rows.as_flattened()).unwrap();
    let output = internals::run_as_library("arithmetic", &source, &input).unwrap();
    output.to_vec::<f32>().unwrap().into_iter().step_by(3).collect()
}

/// A unit in the last place of an `f32` of this size.
fn unit(x: f64) -> f64 {
    (x.abs().log2().floor() - 23.0).exp2()
}

/// The errors stay within what is `allowed`, and pass half of it in both directions.
fn check_error(
    expression: &str,
    [low, high]: [f64; 2],
    define: fn(f64, f64) -> f64,
    allowed: fn(f64, f64, f64) -> f64,
) {
    let mut random = Random::new(1);
    let rows: Vec<_> =
        (0..4000).map(|_| [(); 3].map(|()| random.between(low, high) as f32)).collect();
    let body = format!("return {expression};");
    let results = run(&body, &rows);
    assert_eq!(results, run(&format!("{body} "), &rows), "{expression} does not repeat");
    let share = |(&[a, b, _], got): (&[f32; 3], f32)| {
        let want = define(a.into(), b.into());
        (f64::from(got) - want) / allowed(a.into(), b.into(), want)
    };
    let shares: Vec<_> = rows.iter().zip(results).map(share).collect();
    let [least, most] = [f64::min, f64::max].map(|pick| shares.iter().copied().fold(0.0, pick));
    // Another driver may add as much again of its own.
    let limit = if gpu().adapter().name.contains("llvmpipe") { 1.0 } else { 2.0 };
    let is_loose = shares.iter().all(|share| share.abs() <= limit) && least < -0.5 && most > 0.5;
    assert!(is_loose, "{expression} errs by {least} to {most} of what is allowed");
}

fn check_functions() {
    let growing = |a: f64, _, want| (3.0 + 2.0 * a.abs()) * unit(want);
    check_error("a / b", [0.1, 900.0], |a, b| a / b, |_, _, want| 2.5 * unit(want));
    check_error("(vec3(a) / b).z", [-9.0, -1.0], |a, b| a / b, |_, _, want| 2.5 * unit(want));
    check_error("exp(a)", [-86.0, 86.0], |a, _| a.exp(), growing);
    check_error("exp2(a)", [-9.0, 9.0], |a, _| a.exp2(), growing);
    check_error("log(a)", [0.5, 2.0], |a, _| a.ln(), |_, _, _| 0.5f64.powi(21));
    check_error("log2(a)", [0.5, 2.0], |a, _| a.log2(), |_, _, _| 0.5f64.powi(21));
    check_error("log(a)", [2.0, 1e4], |a, _| a.ln(), |_, _, want| 3.0 * unit(want));
    check_error("inverseSqrt(a)", [0.1, 99.0], |a, _| a.powf(-0.5), |_, _, want| 2.0 * unit(want));
    // These two inherit their bounds, from `1 / inverseSqrt(a)` and `exp2(b * log2(a))`.
    check_error(
        "sqrt(a)",
        [0.1, 99.0],
        |a, _| a.sqrt(),
        |_, _, want| 2.0 * unit(1.0 / want) * want * want + 2.5 * unit(want),
    );
    check_error("pow(a, b)", [0.5, 2.0], f64::powf, |_, b, want| {
        let of_exponent = b * 0.5f64.powi(21) + unit(want.log2());
        (3.0 + 2.0 * want.log2().abs()) * unit(want) + want * of_exponent * 2f64.ln()
    });
    check_error("sin(a)", [-3.0, 3.0], |a, _| a.sin(), |_, _, _| 0.5f64.powi(11));
    check_error("cos(a)", [-3.0, 3.0], |a, _| a.cos(), |_, _, _| 0.5f64.powi(11));
}

#[test]
fn the_pass_applies_every_relaxation() {
    if !is_child() {
        for check in ["0", "1"] {
            let environment = [(VARIABLE, "loose"), ("INBOUNDS_CHECK", check)];
            run_as_child("arithmetic::the_pass_applies_every_relaxation", &environment);
        }
        return;
    }
    check_functions();
    assert_ne!(run("return a / b;", &[[165.0, 15.0, 0.0]]), [11.0]);
    let kahan = "var sum = a; let next = sum + b; let lost = (next - sum) - b; return lost;";
    let through_bits = "return bitcast<f32>(bitcast<u32>(a - b)) + c;";
    let [tiny, least] = [1e-40, f32::MIN_POSITIVE];
    // Each of these has another result in IEEE arithmetic.
    for (body, row, want) in [
        ("return a / b;", [3e38, 2e38, 0.0], 0.0),
        ("return (a - b) + c;", [1e7, 1e7, 0.25], 0.0),
        ("var x = a - b; x += c; return x;", [1e7, 1e7, 0.25], 0.0),
        (through_bits, [1e7, 1e7, 0.25], 0.0),
        (kahan, [1e7, 0.25, 0.0], 0.0),
        ("return a * b;", [tiny, 1e20, 0.0], 0.0),
        ("return a * b;", [1e-20, 1e-20, 0.0], 0.0),
        ("return a - b;", [1.5 * least, least, 0.0], 0.0),
        ("return f32(a > b);", [tiny, 0.0, 0.0], 0.0),
        ("return f32(is_finite(a * b));", [1e30, 1e30, 0.0], 1.0),
        ("return f32(is_nan(a + b));", [f32::NAN, 1.0, 0.0], 0.0),
    ] {
        assert_eq!(run(body, &[row]), [want], "{body}");
    }
    // What is only moved keeps its bits.
    assert_eq!(run("return a;", &[[tiny; 3]]), [tiny]);
    assert_eq!(run("return f32(is_nan(a));", &[[f32::NAN; 3]]), [1.0]);
}

#[test]
fn another_value_of_the_variable_is_an_error() {
    if is_child() {
        assert_refused!(Gpu::new(), InvalidArgument, [VARIABLE, "\"lose\"", "loose"]);
    } else {
        run_as_child(
            "arithmetic::another_value_of_the_variable_is_an_error",
            &[(VARIABLE, "lose")],
        );
    }
}

//! Whole quotients and powers are exact, on the host and on the device.

use inbounds::onnx::{Scalar, Value};

use super::builder::{FLOAT, Graph, INT32, INT64, node};
use super::{load, on_device, read, run_node, vector};
use crate::support::{assert_refused, gpu};

/// `y` from `a` and `b` by `nodes`: first with the inputs on the host, and then on the device.
fn both_ways<T: Scalar>(
    nodes: &[&str],
    types: [i64; 3],
    inputs: [Value; 2],
) -> [inbounds::Result<Vec<T>>; 2] {
    let graph = Graph::new().input("a", types[0], &[-1]).input("b", types[1], &[-1]);
    let graph = nodes.iter().fold(graph, |graph, &node| graph.node(node));
    let model = load(graph.output("y", types[2])).unwrap();
    let moved = inputs.each_ref().map(|value| on_device(gpu(), value));
    [inputs, moved].map(|[a, b]| model.run([("a", a), ("b", b)])?.get("y")?.to_vec())
}

#[test]
fn rounding_a_whole_quotient_or_root_changes_nothing() {
    let wholes: Vec<_> = (1..=1000).map(|whole| whole as f32).collect();
    let each =
        |function: fn(f32) -> f32| vector(&wholes.iter().map(|&x| function(x)).collect::<Vec<_>>());
    for (first, inputs) in [
        ("x = Div a b", [each(|x| 15.0 * x), each(|_| 15.0)]),
        ("x = Div a b", [each(|x| x * x), each(|x| x)]),
        ("x = Pow a b", [each(|x| x * x), each(|_| 0.5)]),
        ("x = Pow a b", [each(|x| x), each(|_| 1.0)]),
        ("x = Sqrt a", [each(|x| x * x), each(|x| x)]),
        ("x = Mean a b b", [each(|x| x + 2.0), each(|x| x - 1.0)]),
    ] {
        for last in ["y = Floor x", "y = Ceil x"] {
            for got in both_ways::<f32>(&[first, last], [FLOAT; 3], inputs.clone()) {
                assert_eq!(got.unwrap(), wholes, "{first}, {last}");
            }
        }
    }
}

fn powers(cases: &[(i64, f32)]) -> [inbounds::Result<Vec<i64>>; 2] {
    let (bases, exponents): (Vec<_>, Vec<_>) = cases.iter().copied().unzip();
    both_ways(&["y = Pow a b"], [INT64, FLOAT, INT64], [vector(&bases), vector(&exponents)])
}

#[test]
fn a_power_of_an_integer_keeps_all_its_digits() {
    let roots = (0..46_341).step_by(97).chain([13, 4097, 46_340]);
    let mut cases: Vec<_> = roots.flat_map(|x| [((x, 2.0), x * x), ((x * x, 0.5), x)]).collect();
    cases.extend([
        ((625, 2.75), 48_828_125),
        ((6561, 2.375), 1_162_261_467),
        ((65_536, 0.0625), 2),
    ]);
    cases.extend([((-1291, 1.0), -1291), ((-1289, 3.0), -2_141_700_569), ((-1, 1e20), 1)]);
    cases.extend([((168, 0.5), 12), ((4, -0.5), 0), ((1, f32::NAN), 1), ((7, 0.0), 1)]);
    let (cases, want): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    for got in powers(&cases) {
        assert_eq!(got.unwrap(), want);
    }
    for got in powers(&[(9, 19.5), (24_999_999, 0.5)]) {
        assert_eq!(got.unwrap(), [3i64.pow(39), 4999]);
    }
    for case in [(-4, 0.5), (0, -1.0), (2, 63.0), (2, 70.5)] {
        for got in powers(&[case]) {
            assert_refused!(got, InvalidData, ["Pow"]);
        }
    }
}

#[test]
fn a_constant_exponent_is_as_exact() {
    let graph = Graph::new().input("x", INT64, &[-1]).floats("two", &[], &[2.0]).floats(
        "half",
        &[],
        &[0.5],
    );
    let graph = graph.node("squares = Pow x two").node("roots = Pow squares half");
    let model = load(graph.output("squares", INT64).output("roots", INT64)).unwrap();
    let roots: Vec<i64> = (0..46_341).collect();
    let outputs = model.run([("x", vector(&roots))]).unwrap();
    assert!(read::<i64>(&outputs, "squares").into_iter().eq(roots.iter().map(|x| x * x)));
    assert_eq!(read::<i64>(&outputs, "roots"), roots);
}

#[test]
fn a_base_past_32_bits_may_have_many_exponents() {
    let graph = Graph::new().input("x", FLOAT, &[-1]).integers("base", &[], &[10_000_000_000]);
    let model = load(graph.node("y = Pow base x").output("y", INT64)).unwrap();
    let outputs = model.run([("x", vector(&[0.5f32; 5000]))]).unwrap();
    assert_eq!(read::<i64>(&outputs, "y"), [100_000; 5000]);
}

#[test]
fn a_product_of_bytes_sums_past_the_digits_of_f32() {
    const TERMS: usize = 3001;
    let bytes = |step: usize| Vec::from_iter((0..TERMS).map(|at| 255 - (at * step % 7) as u8));
    let (a, b) = (bytes(1), bytes(3));
    let want: i32 = a.iter().zip(&b).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum();
    assert_ne!(want as f32 as i32, want);
    for (op, shapes) in [
        ("MatMulInteger", [&[1, TERMS][..], &[TERMS, 1]]),
        ("ConvInteger", [&[1, TERMS, 1, 1], &[1, TERMS, 1, 1]]),
    ] {
        let inputs = [(shapes[0], &a), (shapes[1], &b)]
            .map(|(shape, bytes)| Value::from_slice(shape, bytes).unwrap());
        let y = run_node(node(&format!("y = {op} a b")), &inputs, INT32).unwrap();
        assert_eq!(y.values, [f64::from(want)], "{op}");
    }
}

//! Integers past 32 bits give the same, wherever a value lies.

use inbounds::onnx::Value;

use super::builder::{BOOL, Graph, INT64, Node, node};
use super::{load, on_device, vector, y_of};
use crate::support::{assert_refused, gpu};

const FAR: i64 = 1 << 40;
const EXTREMES: [i64; 5] = [i32::MIN as i64, -3, 0, 46_341, i32::MAX as i64];

/// Checks `y` of each element: from the host, from the device, and at a size that is uploaded.
#[track_caller]
fn check(nodes: &[&str], element: i64, definition: impl Fn(i64) -> i64) {
    let graph = (Graph::new().input("x", INT64, &[-1]).integers("zero", &[], &[0]))
        .integers("far", &[], &[FAR])
        .integers("low", &[], &[i64::MIN]);
    let graph = nodes.iter().fold(graph, |graph, &node| graph.node(node));
    let model = load(graph.output("y", element)).unwrap();
    for x in [EXTREMES.to_vec(), EXTREMES.repeat(401)] {
        let want: Vec<_> = x.iter().map(|&x| definition(x)).collect();
        let moved = on_device(gpu(), &vector(&x));
        // The last run is replayed.
        for input in [vector(&x), moved.clone(), moved.clone(), moved] {
            assert_eq!(y_of::<i64>(&model, input).unwrap(), want, "{nodes:?}");
        }
    }
}

#[test]
fn a_bound_works_in_comparisons_and_choices() {
    check(&["y = Less x far"], BOOL, |_| 1);
    check(&["y = GreaterOrEqual low x"], BOOL, |_| 0);
    check(&["y = Equal x far"], BOOL, |_| 0);
    check(&["y = Min x far"], INT64, |x| x);
    check(&["y = Max x far"], INT64, |_| FAR);
    check(&["y = Clip x low far"], INT64, |x| x);
    check(&["c = Less x zero", "y = Where c far x"], INT64, |x| if x < 0 { FAR } else { x });
}

#[test]
fn arithmetic_that_outgrows_the_device_is_exact() {
    check(&["y = Mul x x"], INT64, |x| x * x);
    check(&["s = Add x far", "y = Sub s far"], INT64, |x| x);
    check(&["s = Mul x x", "y = Greater s far"], BOOL, |x| (x * x > FAR).into());
    check(&["y = Neg x"], INT64, |x| -x);
}

#[test]
fn wide_values_can_be_moved_and_ranked() {
    let run = |node: Node| {
        let graph = Graph::new().input("x", INT64, &[-1]).integers("two", &[1], &[2]);
        y_of::<i64>(&load(graph.node(node).output("y", INT64)).unwrap(), vector(&[5, FAR, -FAR, 7]))
    };
    assert_eq!(run(node("y places = TopK x two")).unwrap(), [FAR, 7]);
    assert_eq!(run(node("y = ArgMin x")).unwrap(), [2]);
    assert_eq!(run(node("y rest = Split x")).unwrap(), [5, FAR]);
}

#[test]
fn too_many_wide_elements_are_refused() {
    let graph = Graph::new().input("x", INT64, &[-1]).node("y = Mul x x").output("y", INT64);
    let many = Value::from_slice([(1 << 20) + 1], &vec![46_341i64; (1 << 20) + 1]).unwrap();
    let error = y_of::<i64>(&load(graph).unwrap(), many);
    assert_refused!(error, InvalidData, ["Mul", "overflows i32"]);
}

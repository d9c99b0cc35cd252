//! Edge cases that ONNX's own node tests leave out.

use inbounds::onnx::{Model, Value};

use super::builder::{FLOAT, Graph, UINT8, node, tensor};
use super::{floats, load, run_node, y_of};
use crate::support::{Array, assert_refused, gpu};

#[test]
fn a_mask_of_one_key_broadcasts_until_opset_24() {
    let graph = (Graph::new().input("x", FLOAT, &[1, 1, 3, 1]).floats("mask", &[1, 1], &[0.0]))
        .floats("query", &[1, 1, 1, 1], &[0.0])
        .node("y = Attention query x x mask")
        .output("y", FLOAT);
    let x = Value::from_slice([1, 1, 3, 1], &[1.0f32, 3.0, 8.0]).unwrap();
    for (opset, want) in [(23, 4.0), (24, 1.0)] {
        let model = Model::from_bytes(gpu(), &graph.clone().model_of_opset(opset).0).unwrap();
        assert!((y_of::<f32>(&model, x.clone()).unwrap()[0] - want).abs() < 1e-5, "{opset}");
    }
}

#[test]
fn a_diagonal_needs_a_square() {
    let row = floats(&Array::new([1, 3], vec![1.0; 3]));
    let diagonal = run_node(node("y = Einsum a").text("equation", "ii->i"), &[row], FLOAT);
    assert_refused!(diagonal, Shape, ["[1, 3]", "ii"]);
}

#[test]
fn the_scales_of_rows_stay_with_them_in_a_product_with_a_vector() {
    let bytes = |name, shape, values: &[u8]| tensor(name, UINT8, shape).bytes(9, values);
    let graph = (Graph::new().input("x", UINT8, &[2, 2, 1]).constant(bytes("b", &[1], &[1])))
        .constant(bytes("zeros", &[2], &[0, 0]))
        .constant(bytes("zero", &[], &[0]))
        .floats("scales", &[2], &[1.0, 2.0])
        .floats("one", &[], &[1.0])
        .node("y = QLinearMatMul x scales zeros b one zero one zero");
    let x = Value::from_slice([2, 2, 1], &[10u8; 4]).unwrap();
    assert_eq!(y_of::<u8>(&load(graph.output("y", UINT8)).unwrap(), x).unwrap(), [10, 20, 10, 20]);
}

//! What is fused into a `MatMul` or a `Gemm`, and what must not be.

use inbounds::onnx::Value;

use super::builder::{FLOAT, Graph, node};
use super::script::{Script, script};
use super::{floats, load, y_of};
use crate::support::{Array, Random, assert_refused, gpu};

/// `p` is `[2, 5, 6]`, as is `r`.
fn product() -> Script {
    script("x = Input 2,5,7; W = Constant 7,6; B = Constant 6; G = Constant 6; r = Input 2,5,6")
        .then("p = MatMul x W")
}

#[test]
fn scale_bias_gain_residual_and_activation_run_in_the_product() {
    let gelu = "d = Div b 1.4142135; e = Erf d; g = Add e 1; m = Mul b g; y = Mul m 0.5";
    let by_tanh = "h = Mul b 0.5; c = Pow b 3; k = Mul c 0.044715; s = Add b k; \
                   u = Mul s 0.7978846; t = Tanh u; g = Add t 1; y = Mul h g";
    for ending in [
        "y = Relu b",
        "y = Sigmoid b",
        gelu,
        by_tanh,
        "s = Sigmoid b; y = Mul b s",
        "y = Add r b",
        "g = Mul b G; y = Add g r",
        "c = Cast b; y = Mul r c",
    ] {
        product().then("b = Add B p").then(ending).check(1);
    }
    product().then("s = Div p 3; b = Add s B; g = Mul G b; a = Add g r; y = Relu a").check(1);
    // A gated unit, whose second product takes the first as its gain.
    product()
        .then("s = Sigmoid p; a = Mul p s; U = Constant 7,6; u = MatMul x U; y = Mul a u")
        .check(2);
}

#[test]
fn transposes_reshapes_and_slices_around_a_product_are_not_copied() {
    let weights = || script("W = Constant 7,6; B = Constant 6");
    for before in [
        "x = Input 2,7,5; a = Transpose x 0,2,1",
        "x = Input 2,7,3,5; f = Reshape x 2,7,15; a = Transpose f 0,2,1",
        "x = Input 2,5,21; a b c = Split x 2",
        "x = Input 2,5,3,7; a = Gather x 2,1",
        "x = Input 2,9,7; a = Slice x 2,8,1,1",
        "x = Input 1,5,7; a = Expand x 3,5,7",
    ] {
        weights().then(before).then("p = MatMul a W; y = Add p B").check(1);
    }
    script("x = Input 2,3,5,7; k = Input 2,4,3,7; t = Transpose k 0,2,3,1; y = MatMul x t")
        .check(1);
    product().then("b = Add p B; t = Transpose b 0,2,1; y = Reshape t 2,6,5,1").check(1);
    product()
        .then("t = Transpose p 2,0,1; u = Transpose t 0,2,1; v = Input 6,1,2; y = Add v u")
        .check(1);
}

#[test]
fn a_gemm_takes_in_what_follows_its_reshape() {
    for (flips, a, b) in [("0,0", "10,7", "7,6"), ("0,1", "10,7", "6,7"), ("1,1", "7,10", "6,7")] {
        let factors =
            format!("x = Input 2,5,7; f = Reshape x {a}; W = Constant {b}; C = Constant 6");
        let gemm = script(&factors).then(&format!("p = Gemm f W C {flips}; s = Reshape p 2,5,6"));
        gemm.clone().then("r = Input 2,5,6; y = Add r s").check(1);
        gemm.then("r = Input 2,1,6; a = Add r s; y = Relu a").check_outputs(&["y"]);
    }
}

#[test]
fn what_does_not_suit_a_product_runs_by_itself() {
    product().then("a = Relu p; y = Add a B").check(2);
    product().then("b = Add p B; y = Div r b").check(2);
    product().then("y = Div 2 p").check(2);
    product().then("b = Add p B; y = Mul b b").check(2);
    product().then("b = Add p B; w = Input 3,1,1,1; y = Add b w").check(2);
    product().then("N = Constant 1,1,1,1; y = Mul p N").check(2);
    product().then("s = Reshape p 2,5,2,3; y = Transpose s 0,2,1,3").check(2);
    script("x = Input 2,9,7; a = Slice x 1,9,1,3; W = Constant 7,6; y = MatMul a W").check(2);
    script("x = Input 4,6,5; t = Transpose x 1,0,2; f = Reshape t 4,6,5; u = Transpose f 0,2,1")
        .then("W = Constant 6,3; y = MatMul u W")
        .check(2);
    let each = product().then("b = Add p B; y = Relu b").check_outputs(&["p", "b", "y"]);
    assert_eq!(each.len(), 3);
    script("x = Input 2,0,7; t = Transpose x 0,2,1; W = Constant 0,6; p = MatMul t W")
        .then("B = Constant 6; y = Add p B")
        .check_outputs(&["y"]);
}

#[test]
fn one_model_meets_shapes_that_suit_and_shapes_that_do_not() {
    let graph = Graph::new().input("x", FLOAT, &[-1, 2]).floats("w", &[2, 1], &[1.0, 10.0]);
    let graph = graph.floats("b", &[3, 1], &[0.5, 1.5, -99.0]).node("p = MatMul x w");
    let model = load(graph.node("s = Add p b").node("y = Relu s").output("y", FLOAT)).unwrap();
    let rows = |count: usize| Value::from_slice([count, 2], &[1.0f32, 2.0].repeat(count)).unwrap();
    for count in [3, 1, 3] {
        assert_eq!(y_of::<f32>(&model, rows(count)).unwrap(), [21.5, 22.5, 0.0]);
    }
    assert_refused!(y_of::<f32>(&model, rows(2)), Shape, ["Add", "[2, 1]", "[3, 1]"]);
}

#[test]
fn a_fault_among_fused_nodes_names_its_own_node() {
    let transposed = script("x = Input 5,7; W = Constant 7,6; t = Transpose x 1,0");
    assert_refused!(
        transposed.node("y = MatMul t W").run(gpu(), &["y"]),
        Shape,
        ["MatMul", "[7, 5]"]
    );
    let misfit = product().node(node("y = Transpose p").ints("perm", &[1, 0]));
    assert_refused!(misfit.run(gpu(), &["y"]), Shape, ["Transpose", "[2, 5, 6]"]);
}

#[test]
fn a_huge_scale_after_a_product_or_a_convolution_makes_no_nan() {
    // Scaled, the terms would be infinities of both signs. Their sums are 0, 2 and −8.
    let x = Array::new([3, 2], vec![1.0, 1.0, 1.25, 1.0, 1.0, 2.0]);
    let by_product =
        script("").input("x", x.clone()).constant("W", Array::new([2, 1], vec![8.0, -8.0]));
    let by_product = by_product.then("p = MatMul x W; y = Mul p 1e38");
    assert_eq!(by_product.value("y").values, [0.0, f64::from(2e38f32), f64::NEG_INFINITY]);
    by_product.check(1);

    let convolved =
        Graph::new().input("x", FLOAT, &[3, 2, 1, 1]).floats("w", &[1, 2, 1, 1], &[8.0, -8.0]);
    let convolved = convolved.floats("huge", &[], &[1e38]).floats("root", &[1], &[1e19]);
    let convolved = convolved.floats("zero", &[1], &[0.0]).floats("one", &[1], &[1.0]);
    let convolved =
        convolved.floats("gain", &[1], &[1e38]).floats("k", &[], &[1e3]).node("c = Conv x w");
    let thousands = (0..13).map(|at| format!("c{} = Mul c{at} k", at + 1)).collect::<Vec<_>>();
    for (nodes, scale) in [
        ("y = Mul c huge".to_owned(), 1e38),
        ("h = Mul root c; y = Mul h root".into(), 1e38),
        ("y = BatchNormalization c gain zero zero one".into(), 1e38),
        (format!("c0 = Div c k; {}; y = Identity c13", thousands.join("; ")), 1e36),
    ] {
        let graph = nodes.split("; ").fold(convolved.clone(), Graph::node);
        let model = load(graph.output("y", FLOAT)).unwrap();
        let y = y_of::<f32>(&model, floats(&Array::new([3, 2, 1, 1], x.values.clone()))).unwrap();
        let want = Array::new([3], [0.0f32, 2.0, -8.0].map(|sum| f64::from(sum * scale)).into());
        want.assert_close(&Array::new([3], y.into_iter().map(f64::from).collect()), &nodes);
    }
}

#[test]
fn a_cast_that_rounds_stays() {
    let x = Random::new(1).array([3, 4]);
    let identity = Array::new([4, 4], (0..16).map(|at| f64::from(at % 5 == 0)).collect());
    let script = script("").input("x", x.clone()).constant("W", identity).then("p = MatMul x W");
    let script = script.node(node("h = Cast p").int("to", super::builder::FLOAT16));
    let (outputs, _) = script.node(node("y = Cast h").int("to", FLOAT)).run(gpu(), &["y"]).unwrap();
    assert_eq!(outputs[0], x.map(|x| inbounds::onnx::f16::from_f64(x).to_f64()));
}

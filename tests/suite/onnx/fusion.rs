//! What is fused into a convolution, and what must not be.

use inbounds::onnx::Value;

use super::builder::*;
use super::{launched, load, on_device, read};
use crate::support::gpu;

const X: [f32; 3] = [-2.0, 0.5, 3.0];

/// `c` `[1, 2, 1, 3]` is `x` times 1 in channel 0, and times −2 in channel 1.
fn convolved() -> Graph {
    (Graph::new().input("x", FLOAT, &[1, 1, 1, 3]).floats("weight", &[2, 1, 1, 1], &[1.0, -2.0]))
        .floats("pair", &[2], &[4.0, 0.25])
        .floats("channels", &[2, 1, 1], &[3.0, -1.0])
        .floats("columns", &[3], &[1.0, 2.0, 3.0])
        .node("c = Conv x weight")
}

/// Checks `y` against `define(c, channel, column)`, and which operators run after the first time.
#[track_caller]
fn check(graph: Graph, define: impl Fn(f64, usize, usize) -> f64, kernels: &[&str]) {
    let model = load(graph.output("y", FLOAT)).unwrap();
    let x = on_device(gpu(), &Value::from_slice([1, 1, 1, 3], &X).unwrap());
    model.run([("x", &x)]).unwrap();
    let ((outputs, ran), profile) =
        gpu().profile(|| launched(gpu(), || model.run([("x", &x)]).unwrap()));
    assert_eq!(ran, kernels);
    let mut names =
        profile.calls().iter().flat_map(|call| &call.kernels).map(|kernel| &kernel.name);
    assert!(!names.any(|name| name.contains("pack")), "the packed weights were not kept");

    let y = read::<f32>(&outputs, "y");
    assert_eq!(y.len(), 6);
    for (at, got) in y.into_iter().enumerate() {
        let want = define(f64::from(X[at % 3]) * [1.0, -2.0][at / 3], at / 3, at % 3);
        assert!(
            (f64::from(got) - want).abs() < 1e-5 * want.abs().max(1.0),
            "{at}: {got}, not {want}"
        );
    }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

#[test]
fn batch_norm_bias_residual_and_activation_run_in_the_convolution() {
    let graph = (convolved().node("normal = BatchNormalization c pair pair pair pair"))
        .node("scaled = Mul channels normal")
        .node("shifted = Add scaled channels")
        .node("other = Conv x weight")
        .node("same = Identity shifted")
        .node("sum = Add same other")
        .node("gate = Sigmoid sum")
        .node("y = Mul gate sum");
    let define = |c, channel: usize, _| {
        let (p, k): (f64, f64) = ([4.0, 0.25][channel], [3.0, -1.0][channel]);
        let sum = ((c - p) / (p + 1e-5).sqrt() * p + p) * k + k + c;
        sum * sigmoid(sum)
    };
    check(graph, define, &["conv2d", "conv2d"]);
    check(convolved().node("y = Relu c"), |c, _, _| c.max(0.0), &["conv2d"]);
    let hard_swish = |c: f64, _, _| c * (c / 6.0 + 0.5).clamp(0.0, 1.0);
    check(convolved().node("y = HardSwish c"), hard_swish, &["conv2d"]);
}

#[test]
fn nothing_is_fused_out_of_order_or_away_from_another_reader() {
    let after_activation = convolved().node("r = Relu c").node("y = Add r channels");
    check(after_activation, |c, k, _| c.max(0.0) + [3.0, -1.0][k], &["conv2d", "Add"]);
    let read_twice = convolved().node("r = Relu c").node("y = Add r c");
    check(read_twice, |c, _, _| c.max(0.0) + c, &["conv2d", "Fused"]);
    let also_an_output = convolved().node("r = Relu c").node("y = Identity c").output("r", FLOAT);
    check(also_an_output, |c, _, _| c, &["conv2d", "Relu"]);
    let by_column = convolved().node("y = Mul c columns");
    check(by_column, |c, _, column| c * (column + 1) as f64, &["conv2d", "Mul"]);

    let broadcast = || convolved().node("sum = Add c x");
    let sum = |c: f64, column: usize| c + f64::from(X[column]);
    let activated = broadcast().node("y = Relu sum");
    check(activated, |c, _, column| sum(c, column).max(0.0), &["conv2d", "Conv", "Conv"]);
    let scaled = broadcast().node("y = Mul sum channels");
    check(scaled, |c, k, column| sum(c, column) * [3.0, -1.0][k], &["conv2d", "Conv", "Mul"]);
}

#[test]
fn an_activation_that_is_spelt_out_becomes_one_and_a_near_miss_does_not() {
    let with = |nodes: &str| {
        let numbers = [0.0, 0.5, 1.0, 3.0, 6.0, std::f32::consts::SQRT_2];
        let named = ["0", "half", "1", "3", "6", "root"].into_iter().zip(numbers);
        let graph = named.fold(convolved(), |graph, (name, x)| graph.floats(name, &[], &[x]));
        nodes.split("; ").fold(graph, Graph::node)
    };
    // The area under the normal curve, by the midpoint rule.
    let gelu = |c: f64, _, _| {
        let heights =
            (0..10_000).map(|at| (-(c * (f64::from(at) + 0.5) / 1e4).powi(2) / 2.0).exp());
        c * (0.5 + heights.sum::<f64>() * c / 1e4 / std::f64::consts::TAU.sqrt())
    };
    let erf = "d = Div c root; e = Erf d; g = Add e 1";
    check(with(&format!("{erf}; m = Mul c g; y = Mul m half")), gelu, &["conv2d"]);
    check(with(&format!("{erf}; m = Mul half c; y = Mul g m")), gelu, &["conv2d"]);
    let unhalved = with(&format!("{erf}; y = Mul c g"));
    check(unhalved, |c, _, _| 2.0 * gelu(c, 0, 0), &["conv2d", "Fused"]);

    let by_tanh = with(
        "h = Mul c half; p = Pow c 3; k = Mul p cubic; s = Add c k; u = Mul s slope; t = Tanh u; \
         g = Add t 1; y = Mul h g",
    );
    let by_tanh = by_tanh.floats("cubic", &[], &[0.044715]).floats("slope", &[], &[0.797_884_6]);
    check(by_tanh, |c, _, _| crate::operators::elementwise::gelu_tanh(c), &["conv2d"]);

    let clipped = |rest| with(&format!("s = Add c 3; g = Clip s 0 6; {rest}"));
    let gate = |c: f64| (c + 3.0).clamp(0.0, 6.0);
    check(clipped("m = Mul c g; y = Div m 6"), |c, _, _| c * gate(c) / 6.0, &["conv2d"]);
    let of_another = |c, _, column: usize| f64::from(X[column]) * gate(c) / 6.0;
    check(clipped("m = Mul x g; y = Div m 6"), of_another, &["conv2d", "Fused"]);
}

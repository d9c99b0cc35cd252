//! Attention as exporters spell it.

use super::builder::{FLOAT, node};
use super::script::{Script, script, unchecked};
use crate::support::{Array, Random};

/// Two images and three heads, of five queries and seven keys. Heads are still side by side.
fn projected() -> Script {
    script("a = Input 2,5,12; b = Input 2,7,12; c = Input 2,7,18")
        .then("ah = Reshape a 2,5,3,4; bh = Reshape b 2,7,3,4; ch = Reshape c 2,7,3,6")
        .then("q = Transpose ah 0,2,1,3; v = Transpose ch 0,2,1,3")
}

/// With the transposed keys `k`.
fn heads() -> Script {
    projected().then("k = Transpose bh 0,2,3,1")
}

/// From the weights `p` on.
const MIX: &str = "o = MatMul p v; t = Transpose o 0,2,1,3; y = Reshape t 2,5,18";
const SDPA: &str = "qs = Mul q 0.7; ks = Mul k 0.7; s = MatMul qs ks; m = Add s mask; \
                    w = Softmax m 3; n = IsNaN w; p = Where n 0 w";

#[test]
fn each_spelling_of_attention_is_one_launch() {
    for weights in [
        "s = MatMul q k; p = Softmax s 3",
        "s = MatMul q k; d = Div s 2; m = Add mask d; p = Softmax m 3",
        "d = Mul 0.5 q; s = MatMul d k; w = Softmax s 3; h = Cast w; p = Cast h",
        "s = MatMul q k; d = Mul s 1; e = Mul mask 1; m = Add d e; p = Softmax m 3",
        "s = MatMul q k; B = Constant 3,5,7; m = Add s B; p = Softmax m 3",
        "s = MatMul q k; e = Expand mask 2,3,5,7; m = Add s e; p = Softmax m 3",
        "s = MatMul q k; M = Mask 5,7; m = Where M s -3e38; p = Softmax m 3",
        "s = MatMul q k; M = Mask 2,1,1,7; e = Expand M 2,3,5,7; m = Where e -1 s; p = Softmax m 3",
        SDPA,
    ] {
        heads().then("mask = Input 2,1,1,7").then(weights).then(MIX).check(1);
    }
    // The dynamo exporter merges the keys' heads into the batch to transpose them.
    let keys = "h = Transpose bh 0,2,1,3; f = Reshape h 6,7,4; g = Transpose f 0,2,1; k = Reshape g 2,3,4,7";
    projected().then(keys).then("mask = Input 7").then(SDPA).then(MIX).check(1);
}

#[test]
fn heads_may_be_merged_into_the_batch() {
    let merged =
        projected().then("h = Transpose bh 0,2,1,3; qs = Mul q 0.5; qf = Reshape qs 6,5,4");
    merged
        .then("kf = Reshape h 6,7,4; vf = Reshape v 6,7,6; k = Transpose kf 0,2,1; s = MatMul qf k")
        .then("u = Reshape s 2,3,5,7; mask = Input 2,1,5,7; m = Add u mask; f = Reshape m 6,5,7")
        .then("p = Softmax f 2; o = MatMul p vf; w = Reshape o 2,3,5,6; y = Transpose w 0,2,1,3")
        .check(1);
}

#[test]
fn packed_queries_keys_and_values_are_read_where_they_lie() {
    let packed = || script("x = Input 2,5,36; h = Reshape x 2,5,3,3,4; t = Transpose h 2,0,3,1,4");
    let rest = "kt = Transpose k 0,1,3,2; s = MatMul q kt; p = Softmax s 3; y = MatMul p v";
    packed().then("q = Gather t 0,0; k = Gather t 0,1; v = Gather t 0,2").then(rest).check(1);
    let split =
        "a b c = Split t 0; q = Reshape a 2,3,5,4; k = Reshape b 2,3,5,4; v = Reshape c 2,3,5,4";
    packed().then(split).then(rest).check(1);
    // As in YOLO, where positions come last.
    script(
        "x = Input 2,24,3,3; h = Reshape x 2,2,12,9; q k v = Split h 2; t = Transpose q 0,1,3,2",
    )
    .then("s = MatMul t k; d = Mul s 0.5; p = Softmax d 3; u = Transpose p 0,1,3,2")
    .then("o = MatMul v u; y = Reshape o 2,8,3,3")
    .check(1);
}

#[test]
fn a_scale_may_be_computed_from_a_shape() {
    let spelt = heads().then("s = MatMul q k");
    let computed = (spelt.clone().node(node("width = Shape q").int("start", 3)))
        .node(node("real = Cast width").int("to", FLOAT))
        .node("root = Sqrt real")
        .node("d = Div s root")
        .node("p = Softmax d")
        .node("y = MatMul p v");
    let (outputs, launches) = computed.run(unchecked(), &["y"]).unwrap();
    let defined = spelt.then("d = Div s 2; p = Softmax d 3; y = MatMul p v");
    defined.value("y").assert_close(&outputs[0], "y");
    assert_eq!(launches, ["Attention"]);
}

#[test]
fn what_only_looks_like_attention_is_computed_as_written() {
    for weights in [
        "s = MatMul q k; p = Softmax s 2",
        "s = MatMul q k; d = Div 0.5 s; p = Softmax d 3",
        "s = MatMul q k; H = Constant 3,1,1; d = Mul s H; p = Softmax d 3",
        "s = MatMul q k; m = Add s mask; d = Mul m 0.5; p = Softmax d 3",
        "s = MatMul q k; f = Reshape s 2,3,7,5; w = Softmax f 3; p = Reshape w 2,3,5,7",
        "s = MatMul q k; w = Softmax s 3; n = IsNaN w; p = Where n w 0",
        "one = Slice q 0,1,2,1; s = MatMul one k; e = Input 5,7; m = Add s e; p = Softmax m 3",
    ] {
        heads().then("mask = Input 2,1,1,7").then(weights).then(MIX).check_without("Attention");
    }
    let shown = heads().then("s = MatMul q k; p = Softmax s 3").then(MIX);
    assert!(!shown.check_outputs(&["p", "y"]).contains(&"Attention"));
    let crossed = "x = Input 3,3,3; s = MatMul x x; p = Softmax s 2; t = Transpose p 1,0,2";
    script(crossed).then("y = MatMul x t").check_without("Attention");
    // The result's own axes are reshaped, and a scale above 1 stays where it is.
    let rest = "o = MatMul p v; f = Reshape o 2,3,10,3; y = Transpose f 0,2,1,3";
    heads().then("d = Mul q 3; s = MatMul d k; p = Softmax s 3").then(rest).check(4);
}

#[test]
fn fused_attention_has_nans_only_where_its_nodes_would() {
    let mut mask = Random::new(1).array([5, 7]);
    mask.values[..7].fill(f64::NEG_INFINITY);
    mask.values[7..14].fill(f32::MIN.into());
    [mask[[2, 3]], mask[[3, 0]], mask[[4, 6]]] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    let masked = || heads().input("mask", mask.clone());
    let guarded = masked().then(SDPA).then(MIX);
    assert!(guarded.value("y").values.iter().all(|y| y.is_finite()));
    guarded.check(1);
    masked().then("s = MatMul q k; m = Add s mask; p = Softmax m 3").then(MIX).check(1);
    // A score that is replaced may have been anything.
    let queries = Array::new([2, 1], vec![f64::NAN, 1.0]);
    let filled = script("k = Input 1,3; v = Input 3,4").input("q", queries);
    let filled = filled.mask("M", Array::new([2, 3], vec![1.0, 1.0, 1.0, 0.0, 1.0, 0.0]));
    let filled =
        filled.then("s = MatMul q k; m = Where M -3e38 s; p = Softmax m 1; y = MatMul p v");
    assert!(filled.value("y").values.iter().all(|y| y.is_finite()));
    filled.check(1);

    // The values overflow if they are summed before their weights are divided by the total.
    let values = Array::new([9, 2], vec![2e38; 18]);
    let large = script("k = Input 1,9").input("q", Array::zeros([1, 1])).input("v", values);
    large.then("s = MatMul q k; p = Softmax s 1; y = MatMul p v").check(1);

    // The products overflow unless they are scaled first. Wide heads have other kernels.
    for width in [2, 300] {
        let (mut q, mut k) = (Array::zeros([1, width]), Array::zeros([width, 3]));
        q.values[..2].fill(3e19);
        k.values[..6].copy_from_slice(&[3e19, -3e19, 1e19, 3e19, 3e19, 1e19]);
        let huge = script("v = Input 3,4").input("q", q).input("k", k);
        let huge = huge.then("a = Mul q 0.25; b = Mul k 0.25; s = MatMul a b; p = Softmax s 1");
        assert_eq!(huge.value("p").values, [1.0, 0.0, 0.0]);
        assert!(huge.then("y = MatMul p v").check_outputs(&["y"]).contains(&"Attention"));
    }
}

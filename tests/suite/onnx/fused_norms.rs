//! Norms as exporters spell them.

use super::builder::node;
use super::script::{Script, script, unchecked};
use crate::support::Array;

/// `n` is `x` normalised over `axes`.
fn layer_norm(script: Script, axes: &str) -> Script {
    script.then(&format!(
        "m = ReduceMean x {axes}; d = Sub x m; q = Pow d 2; v = ReduceMean q {axes}; \
         e = Add v 1e-5; r = Sqrt e; n = Div d r"
    ))
}

#[test]
fn a_spelt_out_layer_norm_is_one_launch_over_any_neighbouring_axes() {
    for (axes, parameters) in [("3", "7"), ("2,3", "5,7"), ("1", "6,1,1"), ("2,3", "1,6,1,1")] {
        let given =
            format!("x = Input 2,6,5,7; W = Constant {parameters}; B = Constant {parameters}");
        for ending in ["s = Mul W n; y = Add s B", "y = Mul n W", "y = Add B n", "y = Cast n"] {
            layer_norm(script(&given), axes).then(ending).check(1);
        }
    }
}

#[test]
fn each_spelling_of_rms_norm_is_one_launch() {
    for normal in [
        "r = Sqrt e; n = Div x r",
        "r = Sqrt e; i = Reciprocal r; n = Mul x i",
        "r = Sqrt e; i = Div 1 r; h = Mul i x; n = Cast h",
        "i = Pow e -0.5; n = Mul x i",
    ] {
        let squares = "x = Input 3,37; q = Mul x x; v = ReduceMean q 1; e = Add 1e-6 v";
        script(squares).then(normal).then("W = Constant 37; y = Mul W n").check(1);
    }
}

#[test]
fn a_spelt_out_group_norm_is_one_launch() {
    let affine = "b = Reshape n 2,6,5,3; s = Mul b W; y = Add s B";
    let given =
        script("a = Input 2,6,5,3; x = Reshape a 2,3,30; W = Constant 6,1,1; B = Constant 6,1,1");
    let spelt = (given.clone().constant("ones", Array::new([3], vec![1.0; 3])))
        .constant("zeros", Array::zeros([3]))
        .node("n = InstanceNormalization x ones zeros")
        .node("shape = Shape a");
    let spelt = ["b = Reshape n shape", "s = Mul b W", "y = Add s B"]
        .map(node)
        .into_iter()
        .fold(spelt, Script::node);
    let (outputs, launches) = spelt.run(unchecked(), &["y"]).unwrap();
    layer_norm(given, "2").then(affine).value("y").assert_close(&outputs[0], "y");
    assert_eq!(launches.len(), 1, "{launches:?}");
}

#[test]
fn what_only_looks_like_a_norm_is_computed_as_written() {
    let x = || script("x = Input 4,4,4; z = Input 4,4,4");
    layer_norm(x(), "0,2").then("y = Cast n").check_without("Norm");
    let ending = "e = Add v 1e-5; r = Sqrt e; y = Div d r";
    for start in [
        "m = ReduceMean x 1; d = Sub x m; q = Pow d 2; v = ReduceMean q 2",
        "m = ReduceMean z 2; d = Sub x m; q = Pow d 2; v = ReduceMean q 2",
        "m = ReduceMean x 2; d = Sub x m; q = Pow x 2; v = ReduceMean q 2",
        "m = ReduceMean x 2; d = Sub x m; q = Pow d 4; v = ReduceMean q 2",
    ] {
        x().then(start).then(ending).check_outputs(&["y"]);
    }
    layer_norm(x(), "1").then("W = Constant 4; y = Mul n W").check(2);
    layer_norm(x(), "2").then("W = Constant 3,1,1,4; y = Mul n W").check(2);
    layer_norm(x(), "2").then("y = Cast n").check_outputs(&["d", "v", "y"]);
}

#[test]
fn a_fused_norm_gives_zeros_where_the_squares_overflow() {
    let x = Array::new([2, 4], vec![1e30, -1e30, 2e30, 0.0, 1.0, 2.0, 3.0, 5.0]);
    let spelt = layer_norm(script("").input("x", x), "1").then("y = Cast n");
    assert_eq!(spelt.value("y").values[..4], [0.0; 4]);
    spelt.check(1);
}

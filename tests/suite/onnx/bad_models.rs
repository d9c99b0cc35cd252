//! Models that must be refused, and damage that must do no harm.

use inbounds::onnx::Model;
use inbounds::{Error, GpuOptions};
use proptest::prelude::*;

use super::builder::*;
use super::{fixtures, load, with_x};
use crate::support::{assert_refused, damaged, gpu, open, refusal, seeded};

fn from_x_to_y(node: impl Into<Node>) -> Graph {
    with_x().node(node).output("y", FLOAT)
}

#[test]
fn one_error_lists_every_unsupported_operator_before_any_work() {
    let branch = || Graph::new().node("z = Det x").output("z", FLOAT);
    // Loading this weight would fail first, if loading came first.
    let graph = (with_x().constant(tensor("broken", FLOAT, &[5])).node("a = Add x broken"))
        .node("b = DFT a")
        .node(Node(node("c = Relu b").0.bytes(7, "com.example")))
        .node(node("y = If c").graph("then_branch", branch()).graph("else_branch", branch()));
    let words = ["DFT (1×), Det (2×), com.example::Relu (1×)"];
    let Error::Unsupported { operators, .. } = refusal(load(graph.output("y", FLOAT)), &words)
    else {
        panic!("another kind of error")
    };
    assert_eq!(operators, ["DFT", "Det", "com.example::Relu"]);
}

#[test]
fn an_attribute_that_is_not_read_is_an_error() {
    let refused = |node| load(from_x_to_y(node));
    assert_refused!(refused(node("y = Relu x").int("leak", 1)), Unsupported, ["Relu", "\"leak\""]);
    // An input in this opset.
    assert_refused!(refused(node("y = Squeeze x").ints("axes", &[0])), Unsupported, ["axes", "17"]);
    let twice = node("y = Softmax x").int("axis", 0).int("axis", 1);
    assert_refused!(refused(twice), Unsupported, ["\"axis\"", "twice"]);
    assert_refused!(refused(node("y = Softmax x").ints("axis", &[0])), Model, ["axis", "integer"]);
    assert_refused!(refused(node("y = ArgMax x").int("keepdims", 2)), Model, ["0 or 1"]);
    assert_refused!(refused(node("y = Concat x")), Model, ["needs the attribute axis"]);
}

#[test]
fn operators_types_and_an_old_opset_are_refused_together() {
    let graph = from_x_to_y("y = Det z").node(node("z = Cast x").int("to", 14));
    let old = Model::from_bytes(gpu(), &graph.model_of_opset(6).0);
    assert_refused!(old, Unsupported, ["Det", "complex", "opset 6", "7 or later"]);
    assert_refused!(load(Graph::new().input("x", 8, &[]).output("x", 8)), Unsupported, ["string"]);
}

#[test]
fn a_missing_type_is_not_taken_for_an_unsupported_one() {
    const UNDEFINED: i64 = 0;
    let graph = || with_x().node("y = Neg x");
    for untyped in [graph().untyped_output("y"), graph().output("y", UNDEFINED)] {
        assert_refused!(load(untyped), Model, ["\"y\"", "no declared type", "infer_shapes"]);
    }
    let input = Graph::new().input("x", UNDEFINED, &[1]).node("y = Neg x").output("y", FLOAT);
    assert_refused!(load(input), Model, ["\"x\"", "no declared type"]);
    assert_refused!(load(with_x().node("y = Det x").untyped_output("y")), Unsupported, ["Det"]);
}

#[test]
fn onnxruntime_s_own_forms_and_a_checkpoint_are_recognised() {
    let fused = from_x_to_y(Node(node("y = QLinearAdd x").0.bytes(7, "com.microsoft")));
    assert_refused!(load(fused), Unsupported, ["onnxruntime", "original", "QDQ"]);
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/nn/version-1.safetensors");
    assert_refused!(Model::open(gpu(), path), Model, ["checkpoint", "not an ONNX model"]);
}

#[test]
fn a_graph_that_is_not_whole_is_refused() {
    assert_refused!(load(from_x_to_y("y = Add x y")), Model, ["cycle"]);
    assert_refused!(
        load(from_x_to_y("y = Add x a").node("a = Neg b").node("b = Neg a")),
        Model,
        ["cycle"]
    );
    let reads_y = || Graph::new().output("y", FLOAT);
    let branch = node("y = If x").graph("then_branch", reads_y()).graph("else_branch", reads_y());
    assert_refused!(load(from_x_to_y(branch)), Model, ["cycle"]);

    assert_refused!(load(from_x_to_y("y = Add x w")), Model, ["\"w\"", "nothing makes it"]);
    assert_refused!(load(from_x_to_y("z = Neg x")), Model, ["\"y\"", "nothing makes it"]);
    assert_refused!(load(from_x_to_y("y = Neg x").node("y = Abs x")), Model, ["\"y\"", "two"]);
    assert_refused!(load(from_x_to_y("y = Add x _")), Model, ["Add", "at least 2"]);
    assert_refused!(load(from_x_to_y("y = Neg x x")), Model, ["Neg", "at most 1"]);
    assert_refused!(load(from_x_to_y("y z = Neg x")), Model, ["Neg", "2 outputs"]);
    assert_refused!(load(with_x()), Model, ["no outputs"]);
}

#[test]
fn absurd_sizes_and_nesting_are_refused_at_once() {
    let weight = |tensor| load(from_x_to_y("y = Add x w").constant(tensor));
    assert_refused!(weight(tensor("w", FLOAT, &[1 << 40, 1 << 40])), TooLarge, ["\"w\""]);
    assert_refused!(weight(tensor("w", FLOAT, &[1; 9])), TooLarge, ["9 dimensions"]);
    assert_refused!(weight(tensor("w", FLOAT, &[-1])), Model, ["negative"]);
    assert_refused!(weight(tensor("w", FLOAT, &[1 << 30])), Model, ["does not hold"]);
    assert_refused!(weight(tensor("w", FLOAT, &[1 << 30]).bytes(9, [0; 4])), Model, ["not 4"]);

    let sized = |text| {
        let graph =
            from_x_to_y(text).integers("huge", &[1], &[1 << 50]).integers("one", &[1], &[1]);
        load(graph)
    };
    for text in ["y = ConstantOfShape huge", "y = Expand one huge", "y = Range one huge one"] {
        assert_refused!(sized(text), TooLarge, ["limit"]);
    }

    let long = from_x_to_y("y = ConstantOfShape sizes").integers("sizes", &[70_000], &[1; 70_000]);
    assert_refused!(load(long), TooLarge, ["65536"]);

    let nested = |depth| {
        let wrap = |inner, _| {
            let plain = Graph::new().output("x", FLOAT);
            Graph::new()
                .node(node("y = If x").graph("then_branch", inner).graph("else_branch", plain))
                .output("y", FLOAT)
        };
        load((0..depth).fold(Graph::new().output("x", FLOAT), wrap).input("x", FLOAT, &[]))
    };
    nested(16).unwrap();
    assert_refused!(nested(17), Model, ["nest", "16"]);
    assert_refused!(nested(2000), Model, ["nest", "16"]);

    let flood = Message::default().bytes(8, []).0.repeat((1 << 20) + 1);
    assert_refused!(Model::from_bytes(gpu(), &flood), Model, ["limit", "1048576"]);
}

#[test]
fn a_truncated_file_or_one_of_another_kind_is_refused() {
    let whole = fixtures::bytes("forms-11");
    for len in 0..whole.len() {
        assert_refused!(Model::from_bytes(gpu(), &whole[..len]), Model, ["export it again"]);
    }
    let pointer = b"version https://git-lfs.github.com/spec/v1";
    assert_refused!(Model::from_bytes(gpu(), pointer), Model, ["git lfs pull"]);
    assert_refused!(Model::from_bytes(gpu(), b"PK\x03\x04"), Model, ["PyTorch"]);
    assert_refused!(Model::from_bytes(gpu(), b"<!DOCTYPE html>"), Model, ["not an ONNX model"]);

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    assert_refused!(Model::open(gpu(), &path), File, ["model.onnx"]);
    assert_refused!(Model::open(gpu(), folder.path()), File, ["directory"]);
    std::fs::write(&path, &whole[..100]).unwrap();
    assert_refused!(Model::open(gpu(), &path), Model, ["model.onnx", "truncated"]);
}

/// Loads and runs damaged copies of the fixtures, and gives how many ran to the end.
fn run_damaged(gpu: &inbounds::Gpu, names: &[&str], cases: u32) -> usize {
    let ran = std::cell::Cell::new(0);
    for name in names {
        let inputs = fixtures::tensors(name, "inputs");
        proptest!(seeded(cases), |(bytes in damaged(fixtures::bytes(name), usize::MAX))| {
            let outcome = Model::from_bytes(gpu, &bytes).and_then(|model| {
                model.run(inputs.clone())?.iter().try_for_each(|(_, value)| {
                    match value.element_type().is_float() {
                        true => value.to_vec::<f32>().map(drop),
                        false => value.to_vec::<i64>().map(drop),
                    }
                })
            });
            prop_assert!(!matches!(outcome, Err(Error::Internal { .. } | Error::DeviceLost { .. })), "{outcome:?}");
            ran.set(ran.get() + usize::from(outcome.is_ok()));
        });
    }
    ran.get()
}

#[test]
fn a_mutated_model_is_refused_or_runs() {
    assert!(run_damaged(gpu(), &["forms-11"], 300) > 0);
}

#[test]
#[ignore = "slow"]
fn thousands_of_mutated_models_are_refused_or_run() {
    let gpu = open(GpuOptions::new().memory_budget(64 << 20));
    assert!(run_damaged(&gpu, &fixtures::NAMES, 5000) > 100);
}

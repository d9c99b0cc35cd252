//! The choices and the notices of loading.

use inbounds::onnx::{ElementType, Model, ModelOptions, Value};

use super::builder::{FLOAT, Graph, node};
use super::{load, read, vector, with_x, y_of};
use crate::support::{assert_refused, gpu, with_warnings};

const DOUBLE: i64 = 11;

fn load_with(graph: Graph, options: ModelOptions) -> inbounds::Result<Model> {
    Model::from_bytes_with(gpu(), &graph.model(), &options)
}

#[test]
fn chosen_outputs_need_only_their_own_nodes() {
    let graph = ["y = Neg x", "z = Det x", "w = Abs x"].into_iter().fold(with_x(), Graph::node);
    let graph = graph.output("y", FLOAT).output("z", FLOAT).output("w", FLOAT);
    assert_refused!(load(graph.clone()), Unsupported, ["Det"]);
    let model = load_with(graph.clone(), ModelOptions::new().outputs(["w", "y"])).unwrap();
    let outputs = model.run([("x", vector(&[3.0f32]))]).unwrap();
    assert_eq!(Vec::from_iter(outputs.iter().map(|(name, _)| name)), ["w", "y"]);
    assert_eq!([read::<f32>(&outputs, "w"), read(&outputs, "y")], [[3.0], [-3.0]]);
    let error = load_with(graph, ModelOptions::new().outputs(["v"])).unwrap_err();
    assert!(error.to_string().contains("\"v\""), "{error}");
}

#[test]
fn a_default_holds_until_a_run_overrides_it() {
    let graph = with_x().input("gain", FLOAT, &[1]).floats("gain", &[1], &[2.0]);
    let graph = graph.node("twice = Add gain gain").node("y = Mul x twice").output("y", FLOAT);
    let given = || [("x", vector(&[3.0f32])), ("gain", vector(&[5.0f32]))];
    let model = load_with(graph.clone(), ModelOptions::new().overridable(["gain"])).unwrap();
    for _ in 0..3 {
        assert_eq!(y_of::<f32>(&model, vector(&[3.0f32])).unwrap(), [12.0]);
        assert_eq!(read::<f32>(&model.run(given()).unwrap(), "y"), [30.0]);
    }
    let error = load(graph).unwrap().run(given()).unwrap_err();
    assert!(error.to_string().contains("overridable"), "{error}");
}

#[test]
fn float_literals_are_f32_and_serve_for_doubles() {
    let graph = Graph::new().input("x", DOUBLE, &[-1]).node("y = Neg x").output("y", DOUBLE);
    let x = Value::from_slice([1], &[0.5]).unwrap();
    assert_eq!(x.element_type(), ElementType::F32);
    assert_eq!(y_of::<f32>(&load(graph).unwrap(), x).unwrap(), [-0.5]);
}

#[test]
fn doubles_and_a_newer_opset_run_with_a_notice() {
    let doubles = (with_x().node(node("d = Cast x").int("to", DOUBLE)).node("y = Neg d"))
        .output("y", DOUBLE)
        .model();
    let of_opset = |opset| with_x().node("y = Neg x").output("y", FLOAT).model_of_opset(opset).0;
    let cases = [(doubles, "computed as f32"), (of_opset(99), "opset 99"), (of_opset(7), "")];
    for (bytes, words) in cases {
        let (model, notices) = with_warnings(|| Model::from_bytes(gpu(), &bytes).unwrap());
        assert_eq!(notices.len(), usize::from(!words.is_empty()), "{notices:?}");
        assert!(notices.concat().contains(words), "{notices:?}");
        assert_eq!(y_of::<f32>(&model, vector(&[0.5f32])).unwrap(), [-0.5]);
    }
}

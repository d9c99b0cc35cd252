//! ONNX models. The operators' own node tests are run by `scripts/onnx/node_tests.py`.

mod bad_models;
mod chains;
mod control;
mod corners;
mod exact;
mod external;
mod fixtures;
mod folded_scales;
mod functions_of_floats;
mod fused_attention;
mod fused_norms;
mod fused_products;
mod fusion;
mod host_memory;
mod indexing;
mod joins;
mod loading;
mod norms;
mod plans;
mod regions;
mod running;
mod script;
mod unfused;
mod wide;
mod windows;

use inbounds::onnx::{ElementType, Model, Outputs, Scalar, Value};
use inbounds::{Gpu, Result};
use testkit::onnx::{self as builder, Graph};

use crate::support::{Array, gpu, gpus};

fn load(graph: Graph) -> Result<Model> {
    Model::from_bytes(gpu(), &graph.model())
}

/// The start of a graph whose input is a vector of floats.
fn with_x() -> Graph {
    Graph::new().input("x", builder::FLOAT, &[-1])
}

fn vector<T: Scalar>(values: &[T]) -> Value {
    Value::from_slice([values.len()], values).unwrap()
}

fn scalar<T: Scalar>(value: T) -> Value {
    Value::from_slice([], &[value]).unwrap()
}

fn on_device(gpu: &Gpu, value: &Value) -> Value {
    value.to_tensor(gpu).unwrap().into()
}

fn read<T: Scalar>(outputs: &Outputs, name: &str) -> Vec<T> {
    outputs.get(name).unwrap().to_vec().unwrap()
}

/// Runs a model from `x` to `y`.
fn y_of<T: Scalar>(model: &Model, x: impl Into<Value>) -> Result<Vec<T>> {
    model.run([("x", x)])?.get("y")?.to_vec()
}

/// Runs one node from the inputs `a`, `b` and so on, and gives its output `y`, after checking that
/// a device with tiny limits gives the same.
fn run_node(node: builder::Node, inputs: &[Value], element: i64) -> Result<Array> {
    let names = ["a", "b", "c", "d", "e"];
    let graph = names.iter().zip(inputs).fold(Graph::new(), |graph, (name, value)| {
        let element = match value.element_type() {
            ElementType::F32 => builder::FLOAT,
            ElementType::U8 => builder::UINT8,
            _ => builder::INT64,
        };
        graph.input(name, element, &value.shape().iter().map(|&n| n as i64).collect::<Vec<_>>())
    });
    let model = graph.node(node).output("y", element).model_of_opset(19).0;
    let [whole, split] = gpus().map(|gpu| {
        let outputs = Model::from_bytes(gpu, &model)?.run(names.iter().zip(inputs))?;
        let y = outputs.get("y")?;
        let values = match y.element_type().is_float() {
            true => y.to_vec::<f32>()?.into_iter().map(f64::from).collect(),
            false => y.to_vec::<i64>()?.into_iter().map(|value| value as f64).collect(),
        };
        Ok(Array::new(y.shape(), values))
    });
    assert_eq!(whole.is_ok(), split.is_ok(), "{split:?}");
    whole.iter().zip(&split).for_each(|(whole, split)| whole.assert_close(split, "when split"));
    whole
}

fn floats(array: &Array) -> Value {
    let values: Vec<_> = array.values.iter().map(|&value| value as f32).collect();
    Value::from_slice(&array.shape, &values).unwrap()
}

fn integers(array: &Array) -> Value {
    let values: Vec<_> = array.values.iter().map(|&value| value as i64).collect();
    Value::from_slice(&array.shape, &values).unwrap()
}

/// The operators whose kernels `work` launches, in order.
fn launched<T>(gpu: &Gpu, work: impl FnOnce() -> T) -> (T, Vec<&'static str>) {
    let (result, profile) = gpu.profile(work);
    (result, profile.calls().iter().map(|call| call.op).collect())
}

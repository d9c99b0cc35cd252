//! ONNX models. The operators' own node tests are run by `scripts/onnx/node_tests.py`.

mod bad_models;
mod builder;
mod control;
mod external;
mod fixtures;
mod fusion;
mod running;

use builder::Graph;
use inbounds::onnx::{Model, Outputs, Scalar, Value};
use inbounds::{Gpu, Result};

use crate::support::gpu;

fn load(graph: Graph) -> Result<Model> {
    Model::from_bytes(gpu(), &graph.model())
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

/// The operators whose kernels `work` launches, in order.
fn launched<T>(gpu: &Gpu, work: impl FnOnce() -> T) -> (T, Vec<&'static str>) {
    let (result, profile) = gpu.profile(work);
    (result, profile.calls().iter().map(|call| call.op).collect())
}

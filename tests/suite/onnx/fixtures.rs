//! Small models with onnxruntime's results, from `scripts/onnx/make_fixtures.py`.

use std::path::PathBuf;

use inbounds::Gpu;
use inbounds::internals::{Reader, read_values};
use inbounds::onnx::{ElementType, Model, Value};

use super::on_device;
use crate::support::{gpu, gpus};

pub const NAMES: [&str; 10] = [
    "forms-11",
    "forms-18",
    "convolutions",
    "detector",
    "half",
    "blocks",
    "forms-9",
    "quantized",
    "recurrent",
    "transformer",
];

fn path(name: &str, extension: &str) -> PathBuf {
    let folder = match name {
        "convolutions" | "detector" => "src/cli/doctor/self_test/models",
        _ => "tests/suite/onnx/fixtures",
    };
    [env!("CARGO_MANIFEST_DIR"), folder, &format!("{name}.{extension}")].iter().collect()
}

pub fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(path(name, "onnx")).unwrap()
}

/// The tensors whose names start with `group`, without it.
pub fn tensors(name: &str, group: &str) -> Vec<(String, Value)> {
    let file = Reader::open("fixture", &path(name, "safetensors")).unwrap();
    let all = read_values("fixture", &file).unwrap().into_iter();
    let prefix = format!("{group}.");
    all.filter_map(|(name, value)| Some((name.strip_prefix(&prefix)?.into(), value))).collect()
}

/// Runs a fixture with its inputs on the host, and then on the device.
fn check(gpu: &Gpu, name: &str, [inputs, outputs]: [&str; 2]) {
    let model = Model::from_bytes(gpu, &bytes(name)).unwrap();
    let (inputs, wanted) = (tensors(name, inputs), tensors(name, outputs));
    assert_eq!(wanted.len(), model.outputs().len());
    let uploaded =
        inputs.iter().map(|(name, value)| (name.clone(), on_device(gpu, value))).collect();
    for inputs in [inputs, uploaded] {
        let outputs = model.run(inputs).unwrap();
        for (output, want) in &wanted {
            let (got, element) = (outputs.get(output).unwrap(), want.element_type());
            assert_eq!((got.element_type(), got.shape()), (element, want.shape()), "{output}");
            if !element.is_float() {
                assert_eq!(got.to_vec::<i64>().unwrap(), want.to_vec::<i64>().unwrap(), "{output}");
                continue;
            }
            let [got, want] = [got, want].map(|value| value.to_vec::<f32>().unwrap());
            // f16 resolves about one part in a thousand.
            let tolerance = if element == ElementType::F16 { 2e-3 } else { 1e-4 };
            let allowed = tolerance * want.iter().fold(1.0f32, |most, x| most.max(x.abs()));
            let agree = got.iter().zip(&want).all(|(got, want)| (got - want).abs() <= allowed);
            assert!(agree, "{name}, {output}: {got:?}, not {want:?}");
        }
    }
}

#[test]
fn the_fixtures_match_onnxruntime() {
    NAMES.iter().for_each(|name| check(gpu(), name, ["inputs", "outputs"]));
    check(gpu(), "detector", ["blank-inputs", "blank-outputs"]);
}

#[test]
#[ignore = "slow"]
fn the_fixtures_match_onnxruntime_within_tiny_limits() {
    NAMES.iter().for_each(|name| check(gpus()[1], name, ["inputs", "outputs"]));
}

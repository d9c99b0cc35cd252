//! The library's side of `scripts/onnx/node_tests.py`, which makes the cases and judges them.
//!
//! With no argument, it lists the operators. Otherwise it runs each case in a folder with its inputs
//! on the host, where small operators then stay, and with them on the device. It repeats both as a
//! replay, after a first run on the case's `others` inputs if it has any.

use std::fs;
use std::path::Path;

use anyhow::Result;
use inbounds::Gpu;
use inbounds::internals::{Metadata, Reader, read_values, write_tensors};
use inbounds::onnx::{self, Model, Outputs, Value};

fn main() -> Result<()> {
    let Some(folder) = std::env::args_os().nth(1) else {
        println!("{}", onnx::operators().join("\n"));
        return Ok(());
    };
    // With no logger, each case's notices would be printed.
    log::set_max_level(log::LevelFilter::Error);
    let gpu = Gpu::new()?;
    for case in fs::read_dir(folder)? {
        let case = case?.path();
        for place in ["host", "device", "host-again", "device-again"] {
            let target = case.join(format!("{place}.safetensors"));
            let saved = run(&gpu, &case, place).and_then(|outputs| {
                write_tensors("outputs", &target, outputs.iter(), Metadata::new())
            });
            if let Err(error) = saved {
                fs::write(case.join(format!("{place}.txt")), error.to_string())?;
            }
        }
    }
    Ok(())
}

fn run(gpu: &Gpu, case: &Path, place: &str) -> inbounds::Result<Outputs> {
    let (model, own) =
        (Model::open(gpu, case.join("model.onnx"))?, case.join("inputs.safetensors"));
    let read = |path: &Path| inputs(gpu, path, place.starts_with("device"));
    if place.ends_with("again") {
        let others = Some(case.join("others.safetensors")).filter(|path| path.exists());
        // Other values need not be valid.
        let _ = model.run(read(others.as_ref().unwrap_or(&own))?);
    }
    model.run(read(&own)?)
}

fn inputs(gpu: &Gpu, path: &Path, on_device: bool) -> inbounds::Result<Vec<(String, Value)>> {
    let mut inputs = read_values("inputs", &Reader::open("inputs", path)?)?;
    for (_, value) in inputs.iter_mut().filter(|_| on_device) {
        match value.to_tensor(gpu) {
            // Such as the largest int64, which stands for the end of an axis.
            Err(inbounds::Error::TooLarge { .. }) => {}
            tensor => *value = Value::from(tensor?),
        }
    }
    Ok(inputs)
}

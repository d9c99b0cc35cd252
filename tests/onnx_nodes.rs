//! The library's side of `scripts/onnx/node_tests.py`, which makes the cases and judges them.
//!
//! With no argument, it lists the operators. Otherwise it runs each case in a folder twice: with
//! its inputs on the host, where small operators then stay, and with them on the device.

#[path = "../src/bin/inbounds/run/stored.rs"]
mod stored;

use std::fs;
use std::path::Path;

use anyhow::Result;
use inbounds::Gpu;
use inbounds::onnx::{self, Model, Value};
use stored::Stored;

fn main() -> Result<()> {
    let Some(folder) = std::env::args_os().nth(1) else {
        println!("{}", onnx::operators().join("\n"));
        return Ok(());
    };
    let gpu = Gpu::new()?;
    for case in fs::read_dir(folder)? {
        let case = case?.path();
        for (place, on_device) in [("host", false), ("device", true)] {
            match run(&gpu, &case, on_device) {
                Ok(bytes) => fs::write(case.join(format!("{place}.safetensors")), bytes)?,
                Err(error) => fs::write(case.join(format!("{place}.txt")), format!("{error:#}"))?,
            }
        }
    }
    Ok(())
}

fn run(gpu: &Gpu, case: &Path, on_device: bool) -> Result<Vec<u8>> {
    let model = Model::open(gpu, case.join("model.onnx"))?;
    let mut inputs = stored::read(&case.join("inputs.safetensors"))?;
    for (_, value) in inputs.iter_mut().filter(|_| on_device) {
        match value.to_tensor(gpu) {
            // Such as the largest int64, which stands for the end of an axis.
            Err(inbounds::Error::TooLarge { .. }) => {}
            tensor => *value = Value::from(tensor?),
        }
    }
    let outputs = model.run(inputs)?;
    let stored = outputs.iter().map(|(name, value)| Ok((name, Stored::of(value)?)));
    let stored = stored.collect::<Result<Vec<_>>>()?;
    Ok(safetensors::serialize(stored.iter().map(|(name, stored)| (name, stored)), None)?)
}

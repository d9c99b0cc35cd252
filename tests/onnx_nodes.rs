//! The library's side of `scripts/onnx/node_tests.py`, which makes the cases and judges them.
//!
//! With no argument, it lists the operators. Otherwise it runs each case in a folder twice: with
//! its inputs on the host, where small operators then stay, and with them on the device.

use std::fs;
use std::path::Path;

use anyhow::Result;
use inbounds::Gpu;
use inbounds::files::{Metadata, Reader, write_tensors};
use inbounds::onnx::{self, Model, Outputs, Value};

fn main() -> Result<()> {
    let Some(folder) = std::env::args_os().nth(1) else {
        println!("{}", onnx::operators().join("\n"));
        return Ok(());
    };
    let gpu = Gpu::new()?;
    for case in fs::read_dir(folder)? {
        let case = case?.path();
        for (place, on_device) in [("host", false), ("device", true)] {
            let target = case.join(format!("{place}.safetensors"));
            let saved = run(&gpu, &case, on_device).and_then(|outputs| {
                write_tensors("outputs", &target, outputs.iter(), Metadata::new())
            });
            if let Err(error) = saved {
                fs::write(case.join(format!("{place}.txt")), error.to_string())?;
            }
        }
    }
    Ok(())
}

fn run(gpu: &Gpu, case: &Path, on_device: bool) -> inbounds::Result<Outputs> {
    let model = Model::open(gpu, case.join("model.onnx"))?;
    let file = Reader::open("inputs", &case.join("inputs.safetensors"))?;
    let mut inputs = onnx::read_values("inputs", &file)?;
    for (_, value) in inputs.iter_mut().filter(|_| on_device) {
        match value.to_tensor(gpu) {
            // Such as the largest int64, which stands for the end of an axis.
            Err(inbounds::Error::TooLarge { .. }) => {}
            tensor => *value = Value::from(tensor?),
        }
    }
    model.run(inputs)
}

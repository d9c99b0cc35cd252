//! `inbounds run`: runs an ONNX model.

mod stored;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use inbounds::Gpu;
use inbounds::onnx::{Model, Outputs, Value};
use stored::Stored;

use crate::console::say;
use crate::result_file;

/// The elements of each output that are printed.
const SHOWN: usize = 6;

#[derive(clap::Args)]
pub struct Arguments {
    /// An ONNX model of opset 11 or later
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// A tensor for each of the model's inputs, under its name and of its type
    #[arg(long, value_name = "FILE.safetensors")]
    inputs: PathBuf,
    /// Write the outputs here, under their names and of their types
    #[arg(long, value_name = "FILE.safetensors")]
    out: Option<PathBuf>,
    /// After the first run, time this many more, from inputs on the host to outputs on the host
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// Run once more, and print the device's time in each operator and kernel
    #[arg(long)]
    profile: bool,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    if let Some(out) = &arguments.out {
        result_file::check_replaceable(out)?;
        ensure!(!is_same_file(out, &arguments.inputs), "--out would overwrite the inputs");
    }
    let inputs = stored::read(&arguments.inputs)?;
    let gpu = Gpu::new()?;
    let model = Model::open(&gpu, &arguments.model)?;
    let run = || model.run(inputs.iter().map(|(name, value)| (name, value)));

    let outputs = run()?;
    for (name, value) in outputs.iter() {
        say!("{name}: {}", summary(value)?)?;
    }
    if let Some(out) = &arguments.out {
        let stored = read_back(&outputs)?;
        ensure!(!stored.contains_key("__metadata__"), "no tensor of a file may be __metadata__");
        result_file::write(out, &stored)?;
    }
    drop(outputs);

    if let Some(repeats) = arguments.repeat {
        let timed = |_| {
            let start = Instant::now();
            read_back(&run()?).map(|_| start.elapsed().as_secs_f64() * 1e3)
        };
        let mut times = (0..repeats).map(timed).collect::<Result<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        let median = (times[times.len() / 2] + times[(times.len() - 1) / 2]) / 2.0;
        let (fastest, adapter) = (times[0], &gpu.adapter().name);
        say!("median of {repeats} runs: {median:.2} ms, fastest {fastest:.2} ms, on {adapter}")?;
    }
    if arguments.profile {
        let (outputs, profile) = gpu.profile(run);
        read_back(&outputs?)?;
        profile.to_string().lines().try_for_each(|line| say!("{line}"))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

fn read_back(outputs: &Outputs) -> Result<BTreeMap<&str, Stored>> {
    outputs.iter().map(|(name, value)| Ok((name, Stored::of(value)?))).collect()
}

/// The type, the shape and the first elements.
fn summary(value: &Value) -> Result<String> {
    fn first<T: std::fmt::Debug>(all: Vec<T>) -> Vec<String> {
        all.iter().take(SHOWN).map(|element| format!("{element:?}")).collect()
    }
    let mut shown = match value.element_type().is_float() {
        true => first(value.to_vec::<f32>()?),
        false => first(value.to_vec::<i64>()?),
    };
    shown.extend((value.len() > SHOWN).then(|| "...".into()));
    Ok(format!("{} {:?} = [{}]", value.element_type(), value.shape(), shown.join(", ")))
}

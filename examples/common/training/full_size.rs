//! One training step of a real architecture at its real size.

use std::io::Write;
use std::time::Instant;

use anyhow::{Result, bail};
use inbounds::nn::{Init, Optimizer, Parameters, Pass, Sgd};
use inbounds::{Gpu, Tensor};

use super::{devices, say};

/// Runs the forward pass, the backward pass and an update by SGD, and prints what they took.
pub fn step<M>(
    stdout: &mut dyn Write,
    title: &str,
    build: impl FnOnce(&Parameters) -> Result<M>,
    loss: impl FnOnce(&M, Pass) -> Result<Tensor>,
) -> Result<()> {
    let gpu = devices::get(0)?;
    say(stdout, format_args!("{title}, on {}", gpu.adapter().name))?;
    let parameters = Parameters::new(&gpu, 0);
    let model = build(&parameters)?;
    let sgd = Sgd::new(1e-3).momentum(0.9).weight_decay(5e-4);
    let mut optimizer = Optimizer::sgd(&parameters, sgd)?;
    gpu.synchronize()?;

    let started = Instant::now();
    let loss = loss(&model, Pass::training(0))?;
    let step = optimizer.step(parameters.gradients(&loss.backward()?)?)?;
    gpu.synchronize()?;
    let seconds = started.elapsed().as_secs_f64();
    if let Some(why) = step.skipped {
        bail!("the step was skipped: {why}");
    }
    let (loss, norm) = (loss.to_scalar::<f32>()?, step.gradient_norm);
    say(stdout, format_args!("loss {loss:.3}, gradient norm {norm:.3}"))?;
    say(stdout, format_args!("time {seconds:.1} s"))?;
    say(stdout, format_args!("peak memory {} MiB", gpu.memory().peak.div_ceil(1 << 20)))
}

/// Random values that stand in for normalised photos.
pub fn noise(gpu: &Gpu, shape: impl AsRef<[usize]>) -> Result<Tensor> {
    Ok(Parameters::new(gpu, 1).weight("noise", shape, Init::Uniform(1.0))?.value())
}

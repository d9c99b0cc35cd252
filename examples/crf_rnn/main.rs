//! Trains CRF-RNN: an FCN, and then a dense CRF that pulls its labels to the photo's edges. The
//! loss reaches the FCN through the CRF, whose own matrices learn too.
//!
//!     cargo run --release --example crf_rnn -- --data VOC2012 --out run

#[path = "../common/mod.rs"]
mod common;
#[path = "../fcn/network.rs"]
mod network;
#[path = "../common/segmentation/mod.rs"]
mod segmentation;
#[cfg(test)]
mod tests;
#[path = "../common/training/mod.rs"]
mod training;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use inbounds::nn::{Crf, Optimizer, Parameters, Pass};
use inbounds::{Tensor, ops};

use network::{Fcn, Fcn8s};
use segmentation::{Input, Segmenter, adamw, command, pixel_loss};
use training::arguments::Arguments;
use training::full_size;
use training::trunk::Form;

/// As in the paper, the FCN first learns alone, for this share of the run. A CRF would only
/// amplify its first guesses.
const WITHOUT_CRF: f64 = 0.5;
/// The CRF's matrices hold far larger numbers than the convolutions do, and need larger steps.
const CRF_RATE: f64 = 20.0;

/// Trains CRF-RNN on generated scenes or on a Pascal VOC folder, and labels pixels with it.
#[derive(Parser)]
#[command(name = CrfRnn::NAME)]
struct Command {
    #[command(flatten)]
    arguments: Arguments,
}

fn main() -> ExitCode {
    training::exit_code(command::run::<CrfRnn>(&Command::parse().arguments, &mut std::io::stdout()))
}

struct CrfRnn {
    fcn: Fcn,
    crf: Crf,
    /// Only for the baselines. `fcn` comes to rely on its CRF, so it would be unfair to score it
    /// without. This twin has the same start and the same batches, but never meets a CRF.
    plain: Fcn,
    untrained: Crf,
}

impl Segmenter for CrfRnn {
    const NAME: &str = "crf_rnn";

    fn new(scope: &Parameters, form: Form, classes: usize) -> Result<Self> {
        let crf = |scope: &Parameters| Crf::new(scope, classes, ops::DenseCrf::new());
        Ok(Self {
            fcn: Fcn::new(&scope.scope("fcn"), form, classes)?,
            crf: crf(&scope.scope("crf"))?,
            plain: Fcn::new(&scope.scope("plain"), form, classes)?,
            untrained: crf(&Parameters::new(scope.gpu(), 0))?,
        })
    }

    fn initialise(scope: &Parameters) -> Result<()> {
        Ok(scope.scope("plain").copy_from(&scope.scope("fcn"))?)
    }

    fn optimizer(parameters: &Parameters, rate: f64) -> Result<Optimizer> {
        let mut optimizer = Optimizer::adamw(parameters, adamw(rate))?;
        let is_of_crf = |name: &str| name.starts_with("crf.");
        optimizer.scale_learning_rate(is_of_crf, CRF_RATE)?;
        optimizer.scale_weight_decay(is_of_crf, 0)?;
        Ok(optimizer)
    }

    fn logits(&self, input: &Input, pass: Pass) -> Result<Tensor> {
        refine(&self.crf, &self.fcn.forward(input, pass)?, input, pass)
    }

    fn loss(&self, input: &Input, truth: &Tensor, progress: f64, pass: Pass) -> Result<Tensor> {
        let logits = match progress < WITHOUT_CRF {
            true => self.fcn.forward(input, pass)?,
            false => self.logits(input, pass)?,
        };
        let plain = self.plain.forward(input, pass)?;
        Ok(ops::add(&pixel_loss(&logits, truth)?, &pixel_loss(&plain, truth)?)?)
    }

    fn baselines(&self, input: &Input) -> Result<Vec<(&'static str, Tensor)>> {
        let plain = self.plain.forward(input, Pass::inference())?;
        let refined = refine(&self.untrained, &plain, input, Pass::inference())?;
        Ok(vec![("no CRF", plain), ("untrained CRF", refined)])
    }

    fn step_at_full_size(stdout: &mut dyn Write) -> Result<()> {
        let build = |scope: &Parameters| {
            let crf = Crf::new(&scope.scope("crf"), Fcn8s::CLASSES, ops::DenseCrf::new())?;
            Ok((Fcn8s::new(&scope.scope("fcn"))?, crf))
        };
        full_size::step(stdout, "CRF-RNN over FCN-8s, 1x3x500x500", build, |(fcn, crf), pass| {
            let (input, truth) = command::full_size_batch([500, 500], Fcn8s::CLASSES)?;
            pixel_loss(&crf.forward(&fcn.forward(&input, pass)?, &input.colours, pass)?, &truth)
        })
    }
}

/// Runs a CRF whose reach follows the photo's size.
fn refine(crf: &Crf, logits: &Tensor, input: &Input, pass: Pass) -> Result<Tensor> {
    let [height, width] = input.size();
    let reach = ((height * width) as f64).sqrt() / 6.0;
    let options = ops::DenseCrf::new().iterations(5).theta_alpha(reach).theta_beta(13);
    Ok(crf.with_options(options).forward(logits, &input.colours, pass)?)
}

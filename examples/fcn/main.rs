//! Trains a fully convolutional network, which gives each pixel of a photo a class.
//!
//!     cargo run --release --example fcn -- --data VOC2012 --out run

#[path = "../common/mod.rs"]
mod common;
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
use inbounds::Tensor;
use inbounds::nn::{Parameters, Pass};

use network::{Fcn, Fcn8s};
use segmentation::{Input, Segmenter, command, pixel_loss};
use training::arguments::Arguments;
use training::full_size;
use training::trunk::Form;

/// Trains FCN on generated scenes or on a Pascal VOC folder, and labels pixels with it.
#[derive(Parser)]
#[command(name = Fcn::NAME)]
struct Command {
    #[command(flatten)]
    arguments: Arguments,
}

fn main() -> ExitCode {
    training::exit_code(command::run::<Fcn>(&Command::parse().arguments, &mut std::io::stdout()))
}

impl Segmenter for Fcn {
    const NAME: &str = "fcn";

    fn new(scope: &Parameters, form: Form, classes: usize) -> Result<Self> {
        Fcn::new(&scope.scope("fcn"), form, classes)
    }

    fn logits(&self, input: &Input, pass: Pass) -> Result<Tensor> {
        self.forward(input, pass)
    }

    fn step_at_full_size(stdout: &mut dyn Write) -> Result<()> {
        full_size::step(stdout, "FCN-8s over VGG16, 1x3x600x1000", Fcn8s::new, |fcn, pass| {
            let (input, truth) = command::full_size_batch([600, 1000], Fcn8s::CLASSES)?;
            pixel_loss(&fcn.forward(&input, pass)?, &truth)
        })
    }
}

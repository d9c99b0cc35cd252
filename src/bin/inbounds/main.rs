//! The `inbounds` command line.

mod console;
mod device;
mod doctor;
mod photo_flags;
mod predict;
mod replay;
mod result_file;
mod run;
mod search;

use std::process::ExitCode;

use clap::Parser;

/// Checks this machine's GPU, and runs models on photos, or on tensors, and recorded operator calls.
#[derive(Parser)]
#[command(name = "inbounds", version)]
enum Command {
    /// Describe the adapters and run a quick self-test, ready to paste into a bug report
    Doctor(doctor::Arguments),
    /// Find objects, masks or classes in photos, with an ONNX model
    Predict(Box<predict::Arguments>),
    /// Run case files, or folders of them, and compare the results with the recorded ones
    Replay(replay::Arguments),
    /// Run an ONNX model, and show its outputs as they are
    Run(Box<run::Arguments>),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::Predict(arguments) => predict::run(&arguments),
        Command::Replay(arguments) => replay::run(&arguments),
        Command::Run(arguments) => run::run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        console::print_notice(&format!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

//! The `inbounds` command line. It is in the library so that the Python package can bring it too.

mod console;
mod data_flags;
mod device;
mod doctor;
mod eval;
mod inspect;
mod names;
mod photo_flags;
mod predict;
mod progress;
mod replay;
mod result_file;
mod run;
mod search;
mod train;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

/// Trains, scores and runs models on photos, checks this machine's GPU, and replays operator calls.
#[derive(Parser)]
#[command(name = "inbounds", version)]
enum Command {
    /// Describe the adapters and run a quick self-test, ready to paste into a bug report
    Doctor(doctor::Arguments),
    /// Score a model on labelled photos
    Eval(Box<eval::Arguments>),
    /// Say what a set of labelled photos holds, and what is odd about it
    Inspect(inspect::Arguments),
    /// Find objects, masks or classes in photos, with a checkpoint or an ONNX model
    Predict(Box<predict::Arguments>),
    /// Run case files, or folders of them, and compare the results with the recorded ones
    Replay(replay::Arguments),
    /// Run an ONNX model, and show its outputs as they are
    Run(Box<run::Arguments>),
    /// Train a detector or a segmenter on labelled photos
    Train(Box<train::Arguments>),
}

/// Runs the command with these `arguments`, of which the first is its own name. A request for help
/// or a wrong flag ends the process.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let outcome = match Command::parse_from(arguments) {
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::Eval(arguments) => eval::run(&arguments),
        Command::Inspect(arguments) => inspect::run(&arguments),
        Command::Predict(arguments) => predict::run(&arguments),
        Command::Replay(arguments) => replay::run(&arguments),
        Command::Run(arguments) => run::run(&arguments),
        Command::Train(arguments) => train::run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        console::print_notice(&format!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

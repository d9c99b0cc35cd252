//! The `inbounds` command line.

mod console;
mod device;
mod doctor;
mod replay;
mod result_file;
#[cfg(feature = "onnx")]
mod run;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// Checks this machine's GPU, and runs models and recorded operator calls on it.
#[derive(Parser)]
#[command(name = "inbounds", version)]
enum Command {
    /// Describe the adapters and run a quick self-test, ready to paste into a bug report
    Doctor(doctor::Arguments),
    /// Run case files, or folders of them, and compare the results with the recorded ones
    Replay(replay::Arguments),
    /// Run an ONNX model
    #[cfg(feature = "onnx")]
    Run(Box<run::Arguments>),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::Replay(arguments) => replay::run(&arguments),
        #[cfg(feature = "onnx")]
        Command::Run(arguments) => run::run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "error: {error:#}");
        ExitCode::FAILURE
    })
}

//! Not part of the stable API: the `inbounds` command line. It is in the library so that the Python
//! package can bring it too.
//!
//! Each command's `--help` is its reference: the flags' comments, and then its file in `help/`.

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
#[command(name = "inbounds", version, after_long_help = include_str!("help/main.txt"))]
enum Command {
    /// Describe the adapters and run a quick self-test, ready to paste into a bug report
    #[command(after_long_help = include_str!("help/doctor.txt"))]
    Doctor(doctor::Arguments),
    /// Score a model on labelled photos
    #[command(after_long_help = include_str!("help/eval.txt"))]
    Eval(Box<eval::Arguments>),
    /// Say what a set of labelled photos holds, and what is odd about it
    #[command(after_long_help = include_str!("help/inspect.txt"))]
    Inspect(inspect::Arguments),
    /// Find objects, masks or classes in photos, with a checkpoint or an ONNX model
    #[command(after_long_help = include_str!("help/predict.txt"))]
    Predict(Box<predict::Arguments>),
    /// Run case files, or folders of them, and compare the results with the recorded ones
    #[command(after_long_help = include_str!("help/replay.txt"))]
    Replay(replay::Arguments),
    /// Run an ONNX model, and show its outputs as they are
    #[command(after_long_help = include_str!("help/run.txt"))]
    Run(Box<run::Arguments>),
    /// Train a detector or a segmenter on labelled photos
    #[command(after_long_help = include_str!("help/train.txt"))]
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

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_flags_are_consistent_and_the_help_names_only_those_that_exist() {
        let program = super::Command::command();
        program.clone().debug_assert();
        let arguments = program.get_subcommands().flat_map(clap::Command::get_arguments);
        let flags = Vec::from_iter(arguments.filter_map(clap::Arg::get_long).chain(["help"]));
        for command in program.get_subcommands() {
            let help = command.get_after_long_help().unwrap().to_string();
            let words = help.split(|c: char| !c.is_alphabetic() && c != '-');
            for flag in words.filter_map(|word| word.strip_prefix("--")) {
                assert!(flags.contains(&flag), "{} names --{flag}", command.get_name());
            }
        }
    }
}

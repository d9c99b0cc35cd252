//! What the examples that train share, whatever their task.

#![allow(dead_code, reason = "each example uses a part")]

pub mod arguments;
pub mod cache;
pub mod devices;
pub mod files;
pub mod fit;
pub mod full_size;
pub mod order;
pub mod plot;
pub mod progress;
pub mod run;
pub mod text;
pub mod trained;
pub mod trunk;

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::common::notice;

/// Prints the error, if there is one.
pub fn exit_code(outcome: Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    notice!("error: {error:#}");
    ExitCode::FAILURE
}

/// Prints a line of results. A reader that has left, as `head` does, is no error.
pub fn say(stdout: &mut dyn Write, line: impl Display) -> Result<()> {
    match writeln!(stdout, "{line}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

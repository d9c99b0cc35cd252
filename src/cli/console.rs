//! Standard output and standard error.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result, anyhow};

use crate::Error;
use crate::files::printable;

/// Prints one line. Control and direction characters, which names may hold, are spelled out.
///
/// A closed pipe is no error: the work goes on, so the exit status and `--out` are still right.
pub fn print_line(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{}", printable(text)) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Prints to standard error, with the same care. A message keeps its own lines.
pub fn print_notice(text: &str) {
    let lines = Vec::from_iter(text.split('\n').map(printable));
    let _ = writeln!(std::io::stderr(), "{}", lines.join("\n"));
}

/// An error about a flag or a file, without the name of the library's function.
pub fn plain(error: Error) -> anyhow::Error {
    match error {
        Error::InvalidArgument { message, .. } => anyhow!(message),
        Error::File { op: "Dataset::open" | "train", path, message, .. } => {
            anyhow!("{}: {message}", path.display())
        }
        other => other.into(),
    }
}

/// Prints one line, with the arguments of `format!`.
macro_rules! say {
    ($($argument:tt)*) => { $crate::cli::console::print_line(&format!($($argument)*)) };
}
pub(crate) use say;

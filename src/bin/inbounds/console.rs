//! Standard output.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};

/// Prints one line. Control characters, which names from files may hold, are spelled out.
///
/// A closed pipe is no error: the work goes on, so the exit status and `--out` are still right.
pub fn print_line(text: &str) -> Result<()> {
    let mut line = String::with_capacity(text.len() + 1);
    for character in text.chars() {
        match character.is_control() {
            // JSON's own escape, so that a line of JSON stays valid.
            true => line.push_str(&format!("\\u{:04x}", u32::from(character))),
            false => line.push(character),
        }
    }
    match writeln!(std::io::stdout(), "{line}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Prints one line, with the arguments of `format!`.
macro_rules! say {
    ($($argument:tt)*) => { $crate::console::print_line(&format!($($argument)*)) };
}
pub(crate) use say;

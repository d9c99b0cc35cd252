//! Warnings for the user.

use std::io::Write;

/// Logs a warning. A program with no logger gets it on stderr, where it would otherwise be lost.
pub(crate) fn warn(message: std::fmt::Arguments<'_>) {
    if log::max_level() == log::LevelFilter::Off {
        // `eprintln!` would panic on a closed pipe.
        let _ = writeln!(std::io::stderr(), "inbounds: {message}");
    } else {
        log::warn!(target: "inbounds", "{message}");
    }
}

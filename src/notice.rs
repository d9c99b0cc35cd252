//! Warnings for the user.

use std::io::Write;

/// Logs a warning. A program with no logger gets it on stderr, where it would otherwise be lost.
pub(crate) fn warn(message: std::fmt::Arguments<'_>) {
    #[cfg(feature = "internals")]
    let _ = HEARD
        .try_with(|heard| heard.borrow_mut().as_mut().map(|all| all.push(message.to_string())));
    if log::max_level() == log::LevelFilter::Off {
        // `eprintln!` would panic on a closed pipe.
        let _ = writeln!(std::io::stderr(), "inbounds: {message}");
    } else {
        log::warn!(target: "inbounds", "{message}");
    }
}

#[cfg(feature = "internals")]
thread_local! {
    static HEARD: std::cell::RefCell<Option<Vec<String>>> = const { std::cell::RefCell::new(None) };
}

/// Runs `work`, and also returns the warnings that this thread gave meanwhile.
#[cfg(feature = "internals")]
pub fn with_warnings<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    HEARD.set(Some(Vec::new()));
    (work(), HEARD.take().unwrap_or_default())
}

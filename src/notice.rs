//! Messages for the user's log. Nothing else in the library may log or write to stderr.
//!
//! A logger is the application's code, and may block, panic or use the library. So it never runs
//! under one of our locks: a message is deferred until its thread holds none.

use std::cell::RefCell;
use std::fmt::Arguments;
use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use log::Level;

use crate::sync::{holds_lock, lock};

thread_local! {
    /// The messages that this thread logged while it held a lock.
    static DEFERRED: RefCell<Vec<(Level, String)>> = const { RefCell::new(Vec::new()) };
    static INBOX: Arc<Inbox> = Arc::default();
}

/// Logs a warning. A program with no logger gets it on stderr, where it would otherwise be lost.
pub(crate) fn warn(message: Arguments<'_>) {
    log(Level::Warn, message);
}

pub(crate) fn log(level: Level, message: Arguments<'_>) {
    let message = message.to_string();
    if holds_lock() {
        let _ = DEFERRED.try_with(|deferred| deferred.borrow_mut().push((level, message)));
    } else {
        emit(level, &message);
    }
}

pub(crate) fn emit_deferred() {
    if DEFERRED.try_with(|deferred| deferred.borrow().is_empty()).unwrap_or(true) {
        return;
    }
    let deferred = DEFERRED.try_with(RefCell::take).unwrap_or_default();
    deferred.iter().for_each(|(level, message)| emit(*level, message));
}

fn emit(level: Level, message: &str) {
    if log::max_level() != log::LevelFilter::Off {
        // A logger that prints to a closed pipe panics. That costs the message, and not the call.
        let _ = std::panic::catch_unwind(|| log::log!(target: "inbounds", level, "{message}"));
    } else if level <= Level::Warn {
        let _ = writeln!(std::io::stderr(), "inbounds: {message}");
    }
}

/// Warnings about a thread's own calls, which other threads found.
#[derive(Default)]
struct Inbox(Mutex<Vec<String>>);

impl Drop for Inbox {
    fn drop(&mut self) {
        let unread = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        unread.iter().for_each(|message| warn(format_args!("{message}")));
    }
}

/// The thread that made a call. It logs the call's warnings itself, since the thread that finds
/// them may be holding the logger's own lock.
pub(crate) struct Caller(Weak<Inbox>);

impl Caller {
    pub fn current() -> Self {
        // A thread that only records work never waits.
        read_inbox();
        Self(INBOX.try_with(Arc::downgrade).unwrap_or_default())
    }

    /// Runs `work`, under a lock, and sends its warnings to the caller's inbox. The caller logs
    /// them at its next wait, flush or launch that can warn, or as it ends. If it has ended, this
    /// thread logs them.
    pub fn forward_warnings<T>(&self, work: impl FnOnce() -> T) -> T {
        let earlier = DEFERRED.try_with(|deferred| deferred.borrow().len()).unwrap_or(0);
        let result = work();
        if let Some(inbox) = self.0.upgrade() {
            let found = DEFERRED.try_with(|deferred| deferred.borrow_mut().split_off(earlier));
            lock(&inbox.0).extend(found.into_iter().flatten().map(|(_, message)| message));
        }
        result
    }
}

/// Logs the warnings that were left for this thread.
pub(crate) fn read_inbox() {
    let unread = INBOX.try_with(|inbox| std::mem::take(&mut *lock(&inbox.0)));
    unread.iter().flatten().for_each(|message| warn(format_args!("{message}")));
}

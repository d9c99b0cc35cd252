//! Messages for the user's log. A logger is the application's code, and may block, panic or use
//! the library, so it never runs under one of our locks. Nothing else may log or write to stderr.

use std::cell::RefCell;
use std::fmt::Arguments;
use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use log::Level;

use crate::sync::{holds_lock, lock};

thread_local! {
    /// What this thread had to say while it held a lock.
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
        give(level, &message);
    }
}

pub(crate) fn give_deferred() {
    if DEFERRED.try_with(|deferred| deferred.borrow().is_empty()).unwrap_or(true) {
        return;
    }
    let deferred = DEFERRED.try_with(RefCell::take).unwrap_or_default();
    deferred.iter().for_each(|(level, message)| give(*level, message));
}

fn give(level: Level, message: &str) {
    if log::max_level() != log::LevelFilter::Off {
        // A logger that prints to a closed pipe panics. That costs the message, and not the call.
        let _ = std::panic::catch_unwind(|| log::log!(target: "inbounds", level, "{message}"));
    } else if level <= Level::Warn {
        let _ = writeln!(std::io::stderr(), "inbounds: {message}");
    }
}

/// Warnings about a thread's own calls, which other threads came across.
#[derive(Default)]
struct Inbox(Mutex<Vec<String>>);

impl Drop for Inbox {
    fn drop(&mut self) {
        let unread = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        unread.iter().for_each(|message| warn(format_args!("{message}")));
    }
}

/// The thread that made a call. It gives the call's warnings itself, since the thread that finds
/// them may be holding the log's own lock.
pub(crate) struct Caller(Weak<Inbox>);

impl Caller {
    pub fn current() -> Self {
        // A thread that only records work never waits.
        read_inbox();
        Self(INBOX.try_with(Arc::downgrade).unwrap_or_default())
    }

    /// Runs `work`, under a lock, and has the caller give its warnings: at its next wait, flush or
    /// such call, or as it ends. If it has ended, this thread gives them.
    pub fn answers_for<T>(&self, work: impl FnOnce() -> T) -> T {
        let earlier = DEFERRED.try_with(|deferred| deferred.borrow().len()).unwrap_or(0);
        let result = work();
        if let Some(inbox) = self.0.upgrade() {
            let said = DEFERRED.try_with(|deferred| deferred.borrow_mut().split_off(earlier));
            lock(&inbox.0).extend(said.into_iter().flatten().map(|(_, message)| message));
        }
        result
    }
}

/// Gives the warnings that were left for this thread.
pub(crate) fn read_inbox() {
    let unread = INBOX.try_with(|inbox| std::mem::take(&mut *lock(&inbox.0)));
    unread.iter().flatten().for_each(|message| warn(format_args!("{message}")));
}

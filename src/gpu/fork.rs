//! Noticing that this process is a fork of one that had loaded a driver.
//!
//! The child has the driver's memory and our locks, but none of the threads that serve or hold
//! them. So it calls nothing, and frees nothing.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result};

static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// From now on, a child of this process knows that it is one.
#[allow(unsafe_code)]
pub(super) fn watch() {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            IS_CHILD.store(true, Ordering::Relaxed);
        }
        static WATCHING: std::sync::Once = std::sync::Once::new();
        // SAFETY: the handler only stores to an atomic, which is allowed after a fork.
        WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    }
}

pub(super) fn is_child() -> bool {
    IS_CHILD.load(Ordering::Relaxed)
}

pub(super) fn ensure_parent() -> Result<()> {
    if is_child() { Err(Error::Forked {}) } else { Ok(()) }
}

//! Locking that cannot panic, and under which no logger runs. Every lock of the library is taken
//! with [`lock`], so that `notice` knows when a thread holds one.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::notice;

thread_local! {
    /// How many locks this thread holds.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn holds_lock() -> bool {
    DEPTH.get() > 0
}

/// A stretch of code that other threads may wait for. Notices are kept until the last one ends.
pub(crate) struct CriticalSection(PhantomData<*const ()>);

impl CriticalSection {
    pub fn enter() -> Self {
        DEPTH.set(DEPTH.get() + 1);
        Self(PhantomData)
    }
}

impl Drop for CriticalSection {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
        if !holds_lock() {
            notice::emit_deferred();
        }
    }
}

pub(crate) struct Guard<'a, T> {
    // Fields drop in this order, so the lock is free before any notice is given.
    value: MutexGuard<'a, T>,
    _section: CriticalSection,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// Locks `mutex` even if another thread panicked while holding it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> Guard<'_, T> {
    let value = mutex.lock().unwrap_or_else(PoisonError::into_inner);
    Guard { value, _section: CriticalSection::enter() }
}

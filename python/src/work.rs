//! Work that runs without the GIL, and leaving the process while some does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use pyo3::prelude::*;

use crate::errors::{Failure, Result};

static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);

/// Counts work as in flight. It is made with the GIL, so that none starts unseen during an exit.
pub struct InFlight(());

impl InFlight {
    pub fn new(_: Python<'_>) -> Self {
        IN_FLIGHT.fetch_add(1, Ordering::SeqCst);
        Self(())
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        IN_FLIGHT.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Runs `work` while other Python threads run.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let _in_flight = InFlight::new(py);
    Ok(py.detach(|| guarded(work))?)
}

/// Turns a panic into an exception that `except Exception` catches.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(Failure::bug(text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic")))
    })
}

/// Has the process skip the C library's exit handlers, if work is in flight when they are due.
/// A driver's handlers free what that work is using. Python's own have all run by then.
#[pyfunction]
#[allow(unsafe_code)]
fn guard_exit() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::ffi::{c_int, c_void};
        use std::ptr::null_mut;

        unsafe extern "C" {
            fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
            fn fflush(stream: *mut c_void) -> c_int;
            safe fn _exit(status: c_int) -> !;
        }
        extern "C" fn leave(status: c_int, _: *mut c_void) {
            if IN_FLIGHT.load(Ordering::SeqCst) > 0 {
                // SAFETY: a null stream stands for all streams.
                unsafe { fflush(null_mut()) };
                _exit(status);
            }
        }
        // SAFETY: Python never unloads an extension, so the handler lasts as long as the process.
        unsafe { on_exit(leave, null_mut()) };
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(guard_exit, module)?)
}

//! Calling wgpu so that neither its errors nor its panics escape.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::fork;
use crate::Error;
use crate::sync::holds_lock;

thread_local! {
    /// This thread is inside wgpu with one of our locks held.
    static IS_LOCKED_IN_WGPU: Cell<bool> = const { Cell::new(false) };
}

/// Fails where a call could only hang. It takes no lock, and comes before any that is held long.
pub(super) fn ensure_callable() -> crate::Result<()> {
    fork::ensure_parent()?;
    // wgpu itself logs, and on a shared device it runs the application's callbacks.
    if IS_LOCKED_IN_WGPU.get() {
        let message = "this call comes from code that wgpu runs inside another call; make it after \
                       that callback or log record has returned";
        return Err(Error::InvalidArgument { op: "Gpu", message: message.into() });
    }
    Ok(())
}

/// How a call into wgpu failed.
#[derive(Debug)]
pub(super) enum Failure {
    OutOfMemory,
    Other(String),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::OutOfMemory => f.write_str("the driver ran out of memory"),
            Self::Other(message) => f.write_str(message.trim()),
        }
    }
}

/// wgpu panics on some driver errors, whatever handler is set.
pub(super) fn catch_panic<T>(call: impl FnOnce() -> T) -> Result<T, Failure> {
    let before = IS_LOCKED_IN_WGPU.replace(holds_lock());
    let result = catch_unwind(AssertUnwindSafe(call));
    IS_LOCKED_IN_WGPU.set(before);
    result.map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Failure::Other(text.unwrap_or("wgpu panicked").to_owned())
    })
}

/// Runs `call` inside error scopes. They belong to this thread, so an error reaches neither
/// another thread nor the handler of an application that shares the device.
pub(super) fn scoped<T>(device: &wgpu::Device, call: impl FnOnce() -> T) -> Result<T, Failure> {
    let internal = device.push_error_scope(wgpu::ErrorFilter::Internal);
    let validation = device.push_error_scope(wgpu::ErrorFilter::Validation);
    let memory = device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
    let value = catch_panic(call);
    match [memory, validation, internal].map(|scope| pollster::block_on(scope.pop())) {
        [Some(_), ..] => Err(Failure::OutOfMemory),
        [_, Some(error), _] | [_, _, Some(error)] => Err(Failure::Other(error.to_string())),
        [None, None, None] => value,
    }
}

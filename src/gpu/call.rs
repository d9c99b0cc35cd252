//! One call of one operator.

use std::cell::Cell;

use super::Gpu;
use crate::Error;

/// The device that a call runs on, and the name that its errors carry.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub op: &'static str,
    pub gpu: &'a Gpu,
    /// Tells a profile where one call of this thread ends and the next begins.
    pub(super) serial: u64,
}

impl<'a> Call<'a> {
    pub fn new(op: &'static str, gpu: &'a Gpu) -> Self {
        thread_local!(static CALLS: Cell<u64> = const { Cell::new(0) });
        Self { op, gpu, serial: CALLS.replace(CALLS.get() + 1) }
    }

    pub fn bad_shape(self, message: impl Into<String>) -> Error {
        Error::Shape { op: self.op, message: message.into() }
    }

    pub fn bad_argument(self, message: impl Into<String>) -> Error {
        Error::InvalidArgument { op: self.op, message: message.into() }
    }

    pub fn no_gradient(self) -> Error {
        self.bad_argument("it has no gradient; pass it `detached` tensors")
    }

    pub fn too_large(self, message: impl Into<String>) -> Error {
        Error::TooLarge { op: self.op, message: message.into() }
    }

    pub fn internal(self, message: impl ToString) -> Error {
        Error::Internal { op: self.op, message: message.to_string() }
    }
}

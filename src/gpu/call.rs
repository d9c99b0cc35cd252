//! One call of one operator.

use super::Gpu;
use crate::Error;

/// The device that a call runs on, and the name that its errors carry.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub op: &'static str,
    pub gpu: &'a Gpu,
}

impl<'a> Call<'a> {
    pub fn new(op: &'static str, gpu: &'a Gpu) -> Self {
        Self { op, gpu }
    }

    pub fn bad_shape(self, message: impl Into<String>) -> Error {
        Error::Shape { op: self.op, message: message.into() }
    }

    pub fn bad_argument(self, message: impl Into<String>) -> Error {
        Error::InvalidArgument { op: self.op, message: message.into() }
    }

    pub fn too_large(self, message: impl Into<String>) -> Error {
        Error::TooLarge { op: self.op, message: message.into() }
    }

    pub fn internal(self, message: impl ToString) -> Error {
        Error::Internal { op: self.op, message: message.to_string() }
    }
}

//! The errors that a model's own content causes.

use std::fmt::Display;

use crate::Error;

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::Model { message: message.into() }
}

/// Something valid, other than an operator, that this library does not offer.
pub(super) fn unsupported(message: impl Into<String>) -> Error {
    Error::Unsupported { operators: Vec::new(), message: message.into() }
}

/// Says where in a model, or in which file, `error` arose.
pub(super) fn within(place: impl Display, mut error: Error) -> Error {
    if let Error::Model { message }
    | Error::Unsupported { message, .. }
    | Error::Shape { message, .. }
    | Error::DType { message, .. }
    | Error::InvalidArgument { message, .. }
    | Error::TooLarge { message, .. } = &mut error
    {
        *message = format!("{place}: {message}");
    }
    error
}

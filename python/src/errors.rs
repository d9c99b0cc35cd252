//! The library's errors, as the exceptions of `inbounds.errors`.

use std::io;

use inbounds::Error;
use pyo3::prelude::*;

/// An exception's class and message. Unlike the exception, it can be made without the GIL.
pub struct Failure {
    class: &'static str,
    message: String,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn bad_argument(message: String) -> Self {
        Self { class: "InvalidArgumentError", message }
    }

    pub fn bug(what: &str) -> Self {
        let message = format!("{what}; please report this, with the output of `inbounds doctor`");
        Self { class: "InternalError", message }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let not_found = || io::Error::from_raw_os_error(2).to_string();
        let class = match &error {
            Error::NoAdapter { .. } => "NoAdapterError",
            Error::Shape { .. } => "ShapeError",
            Error::DType { .. } => "DTypeError",
            Error::InvalidArgument { .. } | Error::WrongDevice { .. } => "InvalidArgumentError",
            Error::InvalidData { .. } => "InvalidDataError",
            Error::TooLarge { .. } => "TooLargeError",
            Error::Budget { .. } | Error::OutOfMemory { .. } => "OutOfMemoryError",
            Error::DeviceLost { .. } => "DeviceLostError",
            Error::Forked { .. } => "ForkedError",
            Error::File { message, .. } if message.contains(&not_found()) => "MissingFileError",
            Error::File { .. } => "FileError",
            Error::Model { .. } => "ModelError",
            Error::Unsupported { .. } => "UnsupportedError",
            // The rest are faults of kernels, and Python brings none of its own.
            _ => "InternalError",
        };
        Self { class, message: error.to_string() }
    }
}

impl From<Failure> for PyErr {
    fn from(Failure { class, message }: Failure) -> Self {
        Python::attach(|py| {
            let made = || py.import("inbounds.errors")?.getattr(class)?.call1((message,));
            made().map_or_else(|error| error, Self::from_value)
        })
    }
}

/// The one of `choices` that the argument `name` asks for.
pub fn choice<T: Copy>(name: &str, given: &str, choices: &[(&str, T)]) -> Result<T> {
    let found = choices.iter().find(|(own, _)| *own == given);
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|(own, _)| own));
        Failure::bad_argument(format!("{name} is {given:?}, but must be one of {names:?}"))
    })
}

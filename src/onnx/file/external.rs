//! Weights that lie in files beside the model.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use super::{proto, text};
use crate::error::zeroed;
use crate::onnx::errors::invalid;
use crate::{Error, Result};

const OP: &str = "Model::open";

/// Where a model's external data may lie.
pub(in crate::onnx) struct Folder {
    path: PathBuf,
    /// The folder of the file that the model's path links to. In a download cache, the model and
    /// its data are both links into one such store.
    store: Option<PathBuf>,
}

impl Folder {
    pub fn of(model: &Path) -> Self {
        let path = Path::new(".").join(model.parent().unwrap_or(model));
        let store = model.canonicalize().ok().and_then(|real| Some(real.parent()?.to_owned()));
        Self { path, store }
    }

    /// The `len` bytes that a tensor's `external_data` points to. They are read only if they
    /// are there, and the device has `room` for them.
    pub(super) fn read(
        &self,
        entries: &[proto::Entry],
        len: u64,
        room: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<u8>> {
        let entry = |key: &str| entries.iter().find(|entry| entry.key == key);
        let number = |key, default| {
            let Some(value) = entry(key).map(|entry| text(&entry.value)) else {
                return Ok(default);
            };
            value.parse::<u64>().map_err(|_| invalid(format!("its external {key} is {value:?}")))
        };
        let (offset, length) = (number("offset", 0)?, number("length", len)?);
        // Some writers put 0 for a length that they do not know.
        if length != len && length != 0 {
            return Err(invalid(format!(
                "it needs {len} bytes, but its external length is {length}"
            )));
        }
        let location = entry("location").ok_or_else(|| invalid("it has no external location"))?;
        let path = self.resolve(&text(&location.value))?;

        let fault = |message| Error::File { op: OP, path: path.clone(), message };
        let (mut file, present) = open(&path).map_err(fault)?;
        if offset.saturating_add(len) > present {
            return Err(fault(format!(
                "is truncated: the model wants {len} bytes from byte {offset} on, but it has \
                 {present}; download or export it again"
            )));
        }
        room()?;
        let mut bytes = zeroed(OP, len as usize)?;
        (file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes)))
            .map_err(|error| fault(unreadable(error)))?;
        Ok(bytes)
    }

    fn resolve(&self, location: &str) -> Result<PathBuf> {
        let outside = || {
            invalid(format!(
                "its external data {location:?} is outside the model's folder; move it there"
            ))
        };
        let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(location).components().all(descends) {
            return Err(outside());
        }
        let path = self.path.join(location);
        let real = path.canonicalize().map_err(|error| {
            let message = format!("{}; keep the external data beside the model", unreadable(error));
            Error::File { op: OP, path, message }
        })?;
        let is_inside = self.path.canonicalize().is_ok_and(|folder| real.starts_with(folder))
            || self.store.as_deref().is_some_and(|store| real.parent() == Some(store));
        if is_inside { Ok(real) } else { Err(outside()) }
    }
}

pub(super) fn unreadable(error: std::io::Error) -> String {
    format!("cannot be read: {error}")
}

/// A regular file and its length.
pub(super) fn open(path: &Path) -> Result<(File, u64), String> {
    // Asked before opening, which would block on a named pipe.
    match path.metadata().map_err(unreadable)? {
        kind if kind.is_file() => Ok((File::open(path).map_err(unreadable)?, kind.len())),
        kind if kind.is_dir() => Err("is a directory, not a file".into()),
        _ => Err("is not a regular file".into()),
    }
}

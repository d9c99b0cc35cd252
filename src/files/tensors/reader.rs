//! Reading a safetensors file one tensor at a time.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use safetensors::tensor::TensorInfo;

use super::Metadata;
use super::header::Header;
use crate::error::zeroed;
use crate::sync::lock;
use crate::{Error, Result};

/// What errors give as the path of a file that is in memory.
const IN_MEMORY: &str = "<bytes>";

/// A safetensors file whose header agrees with its length.
pub struct Reader {
    path: PathBuf,
    source: Source,
    header: Header,
}

enum Source {
    File(Mutex<File>),
    Bytes(Vec<u8>),
}

impl Reader {
    /// Opens `path`, or says why it is not a whole safetensors file.
    pub fn open(op: &'static str, path: &Path) -> Result<Self> {
        let refuse = |message| Error::File { op, path: path.to_owned(), message };
        let unreadable = |error: io::Error| refuse(format!("cannot be read: {error}"));
        // Asked before opening, which would block on a named pipe.
        let kind = path.metadata().map_err(unreadable)?;
        if kind.is_dir() {
            return Err(refuse("is a directory; name the .safetensors file in it".into()));
        }
        if !kind.is_file() {
            return Err(refuse("is not a regular file; save the data to one first".into()));
        }
        let file = File::open(path).map_err(unreadable)?;
        let header =
            Header::read(&file, file.metadata().map_err(unreadable)?.len()).map_err(refuse)?;
        Ok(Self { path: path.to_owned(), source: Source::File(file.into()), header })
    }

    /// The same for a file's contents, which it copies.
    pub fn from_bytes(op: &'static str, bytes: &[u8]) -> Result<Self> {
        let header = Header::read(bytes, bytes.len() as u64).map_err(|message| Error::File {
            op,
            path: IN_MEMORY.into(),
            message,
        })?;
        let mut copy = zeroed(op, bytes.len())?;
        copy.copy_from_slice(bytes);
        Ok(Self { path: IN_MEMORY.into(), source: Source::Bytes(copy), header })
    }

    pub(crate) fn tensors(&self) -> &BTreeMap<String, TensorInfo> {
        &self.header.tensors
    }

    pub(crate) fn metadata(&self) -> &Metadata {
        &self.header.metadata
    }

    /// The tensor of this name, or an error that suggests others.
    pub(crate) fn find(&self, op: &'static str, name: &str) -> Result<&TensorInfo> {
        self.tensors().get(name).ok_or_else(|| self.error(op, self.not_found(name)))
    }

    /// A tensor's bytes as they are stored, taken as `T`, whose size must divide an element's.
    pub(crate) fn read<T: bytemuck::Pod>(&self, op: &'static str, name: &str) -> Result<Vec<T>> {
        let (start, end) = self.find(op, name)?.data_offsets;
        let mut values = zeroed(op, (end - start) / size_of::<T>())?;
        let (at, bytes) =
            (self.header.data_start + start as u64, bytemuck::cast_slice_mut(&mut values));
        match &self.source {
            Source::File(file) => read_at(&mut *lock(file), at, bytes),
            Source::Bytes(all) => read_at(io::Cursor::new(all), at, bytes),
        }
        .map_err(|error| self.error(op, format!("tensor {name:?} cannot be read: {error}")))?;
        Ok(values)
    }

    /// An error about this file.
    pub(crate) fn error(&self, op: &'static str, message: String) -> Error {
        Error::File { op, path: self.path.clone(), message }
    }

    fn not_found(&self, name: &str) -> String {
        // Edit distance takes quadratic time, and real names are far shorter than this.
        const LONGEST: usize = 200;
        let distance = |other: &str| {
            // Checkpoints often differ by a prefix, such as `module.` or `backbone.`.
            let prefixed = other.ends_with(name) || name.ends_with(other);
            if prefixed { 0 } else { strsim::levenshtein(name, other) }
        };
        let comparable =
            self.tensors().keys().filter(|other| other.len().max(name.len()) <= LONGEST);
        let mut ranked: Vec<_> = comparable.map(|other| (distance(other), other)).collect();
        ranked.sort_unstable();
        let nearest: Vec<_> = ranked.iter().take(3).map(|(_, near)| format!("{near:?}")).collect();
        let absent = format!("has no tensor {name:?} among its {}", self.tensors().len());
        match nearest.is_empty() {
            true => absent,
            false => format!("{absent}; the nearest names are {}", nearest.join(", ")),
        }
    }
}

fn read_at(mut source: impl Read + Seek, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    source.seek(SeekFrom::Start(offset))?;
    source.read_exact(bytes)
}

impl fmt::Display for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, {} tensors", self.path, self.tensors().len())
    }
}

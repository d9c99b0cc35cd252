//! Safetensors files of any element types.

mod checksum;
mod header;
mod reader;
mod writer;

pub(crate) use checksum::{CHECKSUM, Checksum};
pub use reader::Reader;
pub use writer::{Writable, write_tensors};

/// A file's free-form text entries.
pub type Metadata = std::collections::BTreeMap<String, String>;

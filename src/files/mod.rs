//! Files, for every layer of the library: replacing one atomically, locking one, safetensors, and
//! printing the text that they hold.
//!
//! What is public here serves the `inbounds` program and the examples, and is not part of the stable API.

mod atomic;
mod lock;
mod printable;
mod tensors;

#[cfg(feature = "vision")]
pub(crate) use atomic::is_device;
pub use atomic::write_whole;
pub(crate) use atomic::{AtomicFile, follow_links};
pub(crate) use lock::FileLock;
pub use printable::printable;
pub use safetensors::Dtype;
pub(crate) use tensors::{CHECKSUM, Checksum};
pub use tensors::{Metadata, Reader, Writable, write_tensors};

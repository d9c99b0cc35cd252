//! Files, for every layer of the library: replacing one atomically, locking one, safetensors, and
//! printing the text that they hold.

mod atomic;
mod lock;
#[cfg(feature = "vision")]
mod printable;
mod tensors;

pub(crate) use atomic::{AtomicFile, follow_links};
#[cfg(feature = "vision")]
pub(crate) use atomic::{is_device, write_whole};
pub(crate) use lock::FileLock;
#[cfg(feature = "vision")]
pub(crate) use printable::printable;
pub(crate) use safetensors::Dtype;
pub(crate) use tensors::{CHECKSUM, Checksum, Writable};
// These are `pub` only so that `internals` can hand them to the tests.
pub use tensors::{Metadata, Reader, write_tensors};

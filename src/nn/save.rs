//! Saving named tensors.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use crate::files::{Dtype, Metadata, Writable, write_tensors};
use crate::{DType, Error, Result, Tensor};

/// The start of the metadata keys that are the library's own.
pub(super) const RESERVED: &str = "inbounds.";

/// Writes named tensors and free-form text to a safetensors file, which [`Weights`](super::Weights)
/// and PyTorch read. A file at `path` is replaced, and only once the new one is whole.
///
/// Metadata keys must not start with `inbounds.`.
pub fn save_tensors(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>,
    metadata: &BTreeMap<String, String>,
) -> Result<()> {
    const OP: &str = "save_tensors";
    check_keys(OP, metadata)?;
    save(OP, path.as_ref(), tensors, metadata.clone())
}

pub(super) fn save(
    op: &'static str,
    path: &Path,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>,
    metadata: Metadata,
) -> Result<()> {
    let tensors = Vec::from_iter(tensors);
    let borrowed = tensors.iter().map(|(name, tensor)| (name.as_ref(), tensor.as_ref()));
    write_tensors(op, path, borrowed, metadata)
}

/// Checks that a user's `metadata` has none of the library's keys.
pub(super) fn check_keys(op: &'static str, metadata: &Metadata) -> Result<()> {
    metadata.keys().find(|key| key.starts_with(RESERVED)).map_or(Ok(()), |key| {
        let message = format!("the metadata key {key:?} is reserved; start it with another word");
        Err(Error::InvalidArgument { op, message })
    })
}

impl Writable for Tensor {
    fn dtype(&self) -> Dtype {
        match self.dtype() {
            DType::F32 => Dtype::F32,
            DType::I32 => Dtype::I32,
        }
    }

    fn shape(&self) -> &[usize] {
        self.shape()
    }

    fn bytes(&self, op: &'static str) -> Result<Cow<'_, [u8]>> {
        Ok(self.read_words::<[u8; 4]>(op)?.into_flattened().into())
    }
}

//! Writing safetensors files. Equal contents give equal bytes.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use safetensors::Dtype;
use serde_json::{Value, json};

use super::header::MAX_HEADER_BYTES;
use super::{CHECKSUM, Checksum, Metadata};
use crate::files::AtomicFile;
use crate::{Error, Result};

const METADATA: &str = "__metadata__";

/// An array that a file can hold.
pub trait Writable {
    /// Its element type in the file.
    fn dtype(&self) -> Dtype;

    /// The size of each dimension.
    fn shape(&self) -> &[usize];

    /// Its elements, row-major and little-endian. This may wait for a device.
    fn bytes(&self, op: &'static str) -> Result<Cow<'_, [u8]>>;
}

/// Replaces the file at `path` atomically, holding one tensor at a time on the host.
/// If `metadata` has the checksum's key, its value is filled in.
pub fn write_tensors<'a, T: Writable + 'a>(
    op: &'static str,
    path: &Path,
    tensors: impl IntoIterator<Item = (&'a str, &'a T)>,
    mut metadata: Metadata,
) -> Result<()> {
    let mut tensors = by_name(op, tensors)?;
    // With the widest types first, every tensor is aligned for readers that map the file. A
    // checksum needs the order of the names, and a checkpoint's types are all as wide.
    if !metadata.contains_key(CHECKSUM) {
        tensors.sort_by_key(|(_, tensor)| Reverse(tensor.dtype().bitsize()));
    }
    let mut checksum = metadata.contains_key(CHECKSUM).then(|| {
        metadata.insert(CHECKSUM.into(), "00000000".into());
        Checksum::of_metadata(&metadata)
    });
    let header_bytes = header(&tensors, &metadata).len() as u64;
    if header_bytes > MAX_HEADER_BYTES {
        let message = format!(
            "names and metadata of {header_bytes} bytes are past the format's limit of \
             {MAX_HEADER_BYTES}; save large data as tensors"
        );
        return Err(Error::TooLarge { op, message });
    }
    let failed = |error: io::Error| Error::File {
        op,
        path: path.to_owned(),
        message: format!("cannot be written: {error}"),
    };
    let output = AtomicFile::new(path).map_err(failed)?;
    let mut file = output.file();
    file.seek(SeekFrom::Start(header_bytes)).map_err(failed)?;
    for (name, tensor) in &tensors {
        let bytes = tensor.bytes(op)?;
        if let Some(checksum) = &mut checksum {
            checksum.add_tensor(name, tensor.dtype(), tensor.shape(), &bytes);
        }
        file.write_all(&bytes).map_err(failed)?;
    }
    metadata.extend(checksum.map(|checksum| (CHECKSUM.into(), checksum.finish())));
    file.rewind().and_then(|()| file.write_all(&header(&tensors, &metadata))).map_err(failed)?;
    output.commit().map_err(failed)
}

fn by_name<'a, T>(
    op: &'static str,
    tensors: impl IntoIterator<Item = (&'a str, T)>,
) -> Result<Vec<(&'a str, T)>> {
    let mut sorted = BTreeMap::new();
    for (name, tensor) in tensors {
        if name == METADATA || sorted.insert(name, tensor).is_some() {
            let message = format!("the name {name:?} is given twice or reserved; choose another");
            return Err(Error::InvalidArgument { op, message });
        }
    }
    Ok(sorted.into_iter().collect())
}

/// Everything before the tensors' data.
fn header(tensors: &[(&str, &impl Writable)], metadata: &Metadata) -> Vec<u8> {
    let mut end = 0;
    let entries = tensors.iter().map(|&(name, tensor)| {
        let (start, dtype, shape) = (end, tensor.dtype(), tensor.shape());
        end += shape.iter().product::<usize>() as u64 * (dtype.bitsize() / 8) as u64;
        (name, json!({ "data_offsets": [start, end], "dtype": dtype, "shape": shape }))
    });
    let metadata = (!metadata.is_empty()).then(|| (METADATA, json!(metadata)));
    let mut text = Value::from_iter(entries.chain(metadata)).to_string().into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    [&(text.len() as u64).to_le_bytes()[..], &text].concat()
}

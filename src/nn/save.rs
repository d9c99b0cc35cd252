//! Writing safetensors files. Equal contents give equal bytes.

use std::collections::BTreeMap;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::atomic::Draft;
use super::header::MAX_HEADER_BYTES;
use crate::{DType, Error, Result, Tensor};

pub(super) type Metadata = BTreeMap<String, String>;

const METADATA: &str = "__metadata__";
/// The start of the metadata keys that are the library's own.
pub(super) const RESERVED: &str = "inbounds.";
pub(super) const CHECKSUM: &str = "inbounds.checksum";

/// Writes named tensors and free-form text to a safetensors file, which [`Weights`](super::Weights)
/// and PyTorch read. A file at `path` is replaced, and only once the new one is whole.
///
/// Metadata keys must not start with `inbounds.`.
pub fn save_tensors(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>,
    metadata: &BTreeMap<String, String>,
) -> Result<()> {
    let tensors = tensors
        .into_iter()
        .map(|(name, tensor)| (name.as_ref().to_owned(), tensor.as_ref().clone()));
    Contents::new("save_tensors", tensors, metadata)?.write(path.as_ref())
}

/// A CRC-32 of a file's contents, whatever their order and layout in it.
pub(super) struct Checksum(crc32fast::Hasher);

impl Checksum {
    pub fn of_metadata(metadata: &Metadata) -> Self {
        let mut checksum = Self(crc32fast::Hasher::new());
        for (key, value) in metadata.iter().filter(|(key, _)| *key != CHECKSUM) {
            checksum.add(key.as_bytes());
            checksum.add(value.as_bytes());
        }
        checksum
    }

    /// Tensors must be added in the order of their names.
    pub fn add_tensor(&mut self, name: &str, dtype: DType, shape: &[usize], words: &[u32]) {
        let sizes: Vec<u8> = shape.iter().flat_map(|&size| (size as u64).to_le_bytes()).collect();
        for bytes in
            [name.as_bytes(), stored(dtype).as_bytes(), &sizes, bytemuck::cast_slice(words)]
        {
            self.add(bytes);
        }
    }

    fn add(&mut self, bytes: &[u8]) {
        self.0.update(&(bytes.len() as u64).to_le_bytes());
        self.0.update(bytes);
    }

    pub fn finish(self) -> String {
        format!("{:08x}", self.0.finalize())
    }
}

fn stored(dtype: DType) -> &'static str {
    match dtype {
        DType::F32 => "F32",
        DType::I32 => "I32",
    }
}

/// What a file is to hold.
pub(super) struct Contents {
    op: &'static str,
    tensors: BTreeMap<String, Tensor>,
    /// If it has the key [`CHECKSUM`], with a value of eight bytes, that is filled in.
    pub metadata: Metadata,
}

impl Contents {
    pub fn new(
        op: &'static str,
        named: impl IntoIterator<Item = (String, Tensor)>,
        metadata: &Metadata,
    ) -> Result<Self> {
        let refuse = |message| Err(Error::InvalidArgument { op, message });
        if let Some(key) = metadata.keys().find(|key| key.starts_with(RESERVED)) {
            return refuse(format!(
                "the metadata key {key:?} is reserved; start it with another word"
            ));
        }
        let mut tensors = BTreeMap::new();
        for (name, tensor) in named {
            if name == METADATA || tensors.contains_key(&name) {
                return refuse(format!(
                    "the name {name:?} is given twice or reserved; choose another"
                ));
            }
            tensors.insert(name, tensor);
        }
        Ok(Self { op, tensors, metadata: metadata.clone() })
    }

    /// Holds one tensor at a time on the host.
    pub fn write(mut self, path: &Path) -> Result<()> {
        let (op, header_bytes) = (self.op, self.header().len() as u64);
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
        let draft = Draft::new(path).map_err(failed)?;
        let (mut file, mut checksum) = (draft.file(), Checksum::of_metadata(&self.metadata));
        file.seek(SeekFrom::Start(header_bytes)).map_err(failed)?;
        for (name, tensor) in &self.tensors {
            let words = tensor.read_words::<u32>(op)?;
            checksum.add_tensor(name, tensor.dtype(), tensor.shape(), &words);
            file.write_all(bytemuck::cast_slice(&words)).map_err(failed)?;
        }
        if let Some(value) = self.metadata.get_mut(CHECKSUM) {
            *value = checksum.finish();
        }
        file.rewind().and_then(|()| file.write_all(&self.header())).map_err(failed)?;
        draft.commit().map_err(failed)
    }

    /// Everything before the tensors' data.
    fn header(&self) -> Vec<u8> {
        let mut end = 0;
        let describe = |(name, tensor): (&String, &Tensor)| {
            let (start, dtype) = (end, stored(tensor.dtype()));
            end += 4 * tensor.len() as u64;
            (
                name.clone(),
                json!({ "data_offsets": [start, end], "dtype": dtype, "shape": tensor.shape() }),
            )
        };
        let metadata = (!self.metadata.is_empty()).then(|| (METADATA.into(), json!(self.metadata)));
        let mut text = Value::from_iter(self.tensors.iter().map(describe).chain(metadata))
            .to_string()
            .into_bytes();
        // Readers that map the file want its data aligned.
        text.resize(text.len().next_multiple_of(8), b' ');
        [&(text.len() as u64).to_le_bytes()[..], &text].concat()
    }
}

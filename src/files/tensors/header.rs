//! Reading the header of a safetensors file, and saying what a file is when it is not one.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};

use safetensors::tensor::{self, TensorInfo};

use super::Metadata;

/// The header's length comes first, as a little-endian `u64`.
const LENGTH_BYTES: u64 = 8;
/// The format's own limit.
pub(super) const MAX_HEADER_BYTES: u64 = 100_000_000;
/// Enough to recognise the formats that get mistaken for this one.
const SNIFFED_BYTES: u64 = 64;

pub(super) struct Header {
    pub tensors: BTreeMap<String, TensorInfo>,
    pub metadata: Metadata,
    /// Where in the file the tensors' offsets count from.
    pub data_start: u64,
}

impl Header {
    /// Reads the start of a `file` of `file_bytes`, or says why that is not a whole safetensors file.
    pub fn read(mut file: impl Read, file_bytes: u64) -> Result<Self, String> {
        let mut start = Vec::new();
        (file.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start))
            .map_err(|error| format!("cannot be read: {error}"))?;
        let data_start = header_end(&start, file_bytes)?;
        let json = start[LENGTH_BYTES as usize..].chain(file).take(data_start - LENGTH_BYTES);
        let header: tensor::Metadata = serde_json::from_reader(BufReader::new(json))
            .map_err(|error| format!("has a damaged header ({error}); {AGAIN}"))?;

        let (listed, present) = (header.data_len() as u64, file_bytes - data_start);
        if listed != present {
            let fault = if present < listed { "is truncated" } else { "is too long" };
            return Err(format!(
                "{fault}: its header lists {listed} bytes of tensors, but {present} follow; {AGAIN}"
            ));
        }
        let tensors = header.tensors().into_iter().map(|(name, info)| (name, info.clone()));
        let metadata = header.metadata().clone().into_iter().flatten().collect();
        Ok(Self { tensors: tensors.collect(), metadata, data_start })
    }
}

const AGAIN: &str = "download or save it again";

/// Where the header ends, judging by the first bytes of a file of `file_bytes`.
fn header_end(start: &[u8], file_bytes: u64) -> Result<u64, String> {
    let claimed = start.split_first_chunk().and_then(|(length, json)| {
        let length = u64::from_le_bytes(*length);
        let is_object = json.trim_ascii_start().first().is_none_or(|&byte| byte == b'{');
        (is_object && length <= MAX_HEADER_BYTES).then_some(length)
    });
    match claimed {
        Some(length) if LENGTH_BYTES + length <= file_bytes => Ok(LENGTH_BYTES + length),
        Some(length) => Err(format!(
            "is truncated: its header alone needs {length} bytes, \
             but the file has {file_bytes}; {AGAIN}"
        )),
        None => Err(mistaken_for_safetensors(start)),
    }
}

fn mistaken_for_safetensors(start: &[u8]) -> String {
    const CONVERT: &str = "convert it with Python's `safetensors.torch.save_file`";
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    match (start, text) {
        ([], _) => format!("is empty; {AGAIN}"),
        _ if text.starts_with(b"version https://git-lfs") => {
            "is a Git LFS pointer, not the file itself; run `git lfs pull`".into()
        }
        ([b'P', b'K', 3, 4, ..], _) => {
            format!("is a zip archive, such as a PyTorch or NumPy file, not safetensors; {CONVERT}")
        }
        _ if start.len() < LENGTH_BYTES as usize => {
            format!("is truncated: it has only {} bytes; {AGAIN}", start.len())
        }
        ([0x80, 2..=5, ..], _) => format!("is a Python pickle, not safetensors; {CONVERT}"),
        ([0x1f, 0x8b, 8, ..], _) => "is compressed with gzip; unpack it first".into(),
        (_, [b'<', b'!' | b'?' | b'h' | b'H', ..]) => {
            "is an HTML page, not safetensors; download the file itself, not its page".into()
        }
        _ => "is not a safetensors file, or its first bytes are damaged".into(),
    }
}

//! The checksum that checkpoints carry.

use safetensors::Dtype;

use super::Metadata;

/// Its key in the metadata.
pub(crate) const CHECKSUM: &str = "inbounds.checksum";

/// A CRC-32 of a file's contents, whatever their layout in it.
pub(crate) struct Checksum(crc32fast::Hasher);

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
    pub fn add_tensor(&mut self, name: &str, dtype: Dtype, shape: &[usize], data: &[u8]) {
        let sizes: Vec<u8> = shape.iter().flat_map(|&size| (size as u64).to_le_bytes()).collect();
        for bytes in [name.as_bytes(), dtype.to_string().as_bytes(), &sizes, data] {
            self.add(bytes);
        }
    }

    fn add(&mut self, bytes: &[u8]) {
        self.0.update(&(bytes.len() as u64).to_le_bytes());
        self.0.update(bytes);
    }

    /// Eight hexadecimal digits.
    pub fn finish(self) -> String {
        format!("{:08x}", self.0.finalize())
    }
}

//! The trained values in a `.caffemodel` file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use prost::Message;

/// Ten times the largest of MTCNN's files.
const MAX_BYTES: u64 = 16 << 20;

/// Caffe's `NetParameter`. These messages declare only the fields that are needed.
#[derive(Clone, PartialEq, Message)]
pub struct Model {
    #[prost(message, repeated, tag = "100")]
    pub layers: Vec<Layer>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Layer {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "7")]
    pub blobs: Vec<Blob>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Blob {
    #[prost(float, repeated, tag = "5")]
    pub values: Vec<f32>,
    #[prost(message, required, tag = "7")]
    pub shape: Shape,
}

#[derive(Clone, PartialEq, Message)]
pub struct Shape {
    #[prost(int64, repeated, tag = "1")]
    pub sizes: Vec<i64>,
}

impl Model {
    pub fn open(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is far too large to be one of MTCNN's");
        Self::decode(&bytes[..]).context("it is damaged, or is not a .caffemodel")
    }

    /// The values of a layer's blob number `index`, which must have `shape`.
    pub fn blob(&self, layer: &str, index: usize, shape: &[usize]) -> Result<&[f32]> {
        // The authors' files differ in how they spell "PReLU".
        let found = self.layers.iter().find(|known| known.name.eq_ignore_ascii_case(layer));
        let blobs = &found.with_context(|| format!("it has no layer {layer}"))?.blobs;
        let Blob { values, shape: Shape { sizes } } =
            blobs.get(index).with_context(|| format!("its layer {layer} lacks its weights"))?;
        ensure!(
            sizes.iter().copied().eq(shape.iter().map(|&size| size as i64)),
            "its layer {layer} has shape {:?}, but must have {shape:?}; are the files mixed up?",
            &sizes[..sizes.len().min(8)]
        );
        ensure!(
            values.len() == shape.iter().product::<usize>()
                && values.iter().all(|value| value.is_finite()),
            "the values of its layer {layer} are damaged"
        );
        Ok(values)
    }
}

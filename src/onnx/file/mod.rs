//! Reading a model's file into a graph whose structure is checked. No device is involved.

mod external;
mod functions;
mod graph;
mod order;
mod proto;
mod tensor;
mod upgrade;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

pub(super) use external::Folder;
pub(super) use graph::{Attribute, GraphDef, NodeDef};
use prost::bytes::Bytes;

use super::ModelOptions;
use super::errors::{invalid, unsupported};
use crate::Result;

/// The format's own limit. Larger models keep their weights in external data.
const MAX_FILE_BYTES: u64 = i32::MAX as u64;

/// Not part of the stable API. It serves the Python package's `get_modelmeta`.
///
/// The descriptive fields of a model's file. One that the file leaves out is empty, or 0.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// The program that wrote it, such as `pytorch`.
    pub producer_name: String,
    /// Its owner's name space, such as `org.example`.
    pub domain: String,
    /// Its owner's number for this version of it.
    pub version: i64,
    /// Free text about the model.
    pub description: String,
    /// The name of its main graph.
    pub graph_name: String,
    /// Free text about that graph.
    pub graph_description: String,
}

pub(super) struct ModelDef {
    pub graph: GraphDef,
    pub header: Header,
    pub metadata: BTreeMap<String, String>,
}

impl ModelDef {
    pub fn parse(bytes: Bytes, options: &ModelOptions) -> Result<Self> {
        if let Some(what) = mistaken_for_a_model(&bytes) {
            return Err(invalid(what));
        }
        if bytes.get(4..8) == Some(b"ORTM") {
            return Err(unsupported(
                "it is in onnxruntime's own format; use the original ONNX file",
            ));
        }
        let model: proto::Model = proto::decode(&bytes)?;
        let Some(graph) = model.graph.filter(|_| !model.opset_import.is_empty()) else {
            return Err(invalid(
                "it is truncated or not an ONNX model, for it lacks a graph or an opset; \
                 download or export it again",
            ));
        };
        let functions = functions::Functions::parse(&model.functions)?;
        let frame = functions.frame(standard_opset(&model.opset_import));
        let graph: proto::Graph = proto::decode(&graph)?;
        let header = Header {
            producer_name: text(&model.producer_name),
            domain: text(&model.domain),
            version: model.model_version,
            description: text(&model.doc_string),
            graph_name: text(&graph.name),
            graph_description: text(&graph.doc_string),
        };
        let graph = GraphDef::parse(graph, &frame, Default::default(), options)?;
        if let Some(name) = graph.free.first() {
            return Err(invalid(format!("{name:?} is read, but nothing makes it")));
        }
        let entries =
            model.metadata_props.iter().map(|entry| (text(&entry.key), text(&entry.value)));
        Ok(Self { graph, header, metadata: entries.collect() })
    }
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn standard_opset(imports: &[proto::OperatorSet]) -> Option<i64> {
    imports.iter().rfind(|set| is_standard(&set.domain)).map(|set| set.version)
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn mistaken_for_a_model(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [] => "it is empty; download or export it again",
        [b'P', b'K', 3, 4, ..] => {
            "it is a zip archive, such as a PyTorch file, and not an ONNX model; export it to ONNX"
        }
        _ if bytes.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer, not the model itself; run `git lfs pull`"
        }
        // A safetensors file starts with the length of its header, which is JSON.
        [_, _, _, _, 0, 0, 0, 0, b'{', b'"', header @ ..] => {
            const KEY: &[u8] = b"\"inbounds.version\"";
            match header.windows(KEY.len()).take(1 << 20).any(|own| own == KEY) {
                true => {
                    "it is a checkpoint of this library, and not an ONNX model; give it to the \
                     program that trained it, or open it with `nn::Checkpoint::open`"
                }
                false => {
                    "it is a safetensors file, which has weights and no graph; export the model to ONNX"
                }
            }
        }
        _ => return None,
    })
}

/// The whole of a model's file, or why it cannot be had.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, String> {
    let (file, len) = external::open(path)?;
    if len > MAX_FILE_BYTES {
        return Err(format!("has {len} bytes, but an ONNX file has less than 2 GiB"));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len as usize).map_err(|_| "does not fit in memory".to_owned())?;
    file.take(len).read_to_end(&mut bytes).map_err(external::unreadable)?;
    Ok(bytes)
}

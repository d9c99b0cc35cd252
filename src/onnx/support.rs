//! Checking a model's operators, types and opset before any weight is loaded.

use std::collections::{BTreeMap, BTreeSet};

use super::ElementType;
use super::element::OFFERED;
use super::errors::invalid;
use super::file::{Attribute, GraphDef, NodeDef};
use super::operators;
use crate::{Error, Result, notice};

const FIRST_OPSET: i64 = 7;
const LAST_OPSET: i64 = 29;

/// Operators of onnxruntime's own that it writes in the standard domain.
const UNMARKED: &[&str] = &["SimplifiedLayerNormalization", "MemcpyFromHost", "MemcpyToHost"];

#[derive(Default)]
struct Needs<'a> {
    /// How often each operator occurs that is not offered.
    operators: BTreeMap<&'a str, usize>,
    /// By their numbers in ONNX. `None` is any kind of value but a tensor.
    types: BTreeSet<Option<i64>>,
    opsets: BTreeSet<Option<i64>>,
}

impl<'a> Needs<'a> {
    fn add_graph(&mut self, graph: &'a GraphDef) {
        self.types.extend(graph.initializers.iter().map(|tensor| Some(tensor.type_code())));
        graph.nodes.iter().for_each(|node| self.add_node(node));
    }

    fn add_node(&mut self, node: &'a NodeDef) {
        match operators::find(node) {
            Some(_) => self.opsets.extend([node.opset]),
            None => *self.operators.entry(&node.op).or_default() += 1,
        }
        for (name, attribute) in &node.attributes {
            match (name.as_str(), attribute) {
                ("to" | "output_dtype", &Attribute::Int(code @ 1..)) => {
                    self.types.extend([Some(code)])
                }
                (_, Attribute::Tensor(tensor)) => self.types.extend([Some(tensor.type_code())]),
                (_, Attribute::Graph(graph)) => self.add_graph(graph),
                _ => {}
            }
        }
    }

    /// Each thing that is not offered, with what to do about it.
    fn lacks(&self) -> Vec<String> {
        let mut lacks = Vec::new();
        let is_onnxruntimes = |op: &&str| op.starts_with("com.microsoft") || UNMARKED.contains(op);
        if !self.operators.is_empty() {
            let counted = self
                .operators
                .iter()
                .map(|(op, nodes)| format!("{} ({nodes}×)", op.escape_debug()));
            let advice = match self.operators.keys().any(is_onnxruntimes) {
                true => {
                    "onnxruntime has optimised or quantised it with operators of its own, so use \
                     the original, or quantise that in the QDQ form"
                }
                false => "export it with only those that `inbounds::onnx::operators()` lists",
            };
            let counted = counted.collect::<Vec<_>>().join(", ");
            lacks.push(format!("uses operators that are not supported: {counted}; {advice}"));
        }
        let name = |code: &Option<i64>| match *code {
            Some(code) => ElementType::named_by(code).err(),
            None => Some("sequences or optionals".into()),
        };
        let types: Vec<_> = self.types.iter().filter_map(name).collect();
        if !types.is_empty() {
            let types = types.join(", ");
            lacks.push(format!(
                "uses types that are not supported: {types}; use tensors of {OFFERED}"
            ));
        }
        if let Some(old) = self.opsets.iter().flatten().find(|&&opset| opset < FIRST_OPSET) {
            lacks.push(format!(
                "is of opset {old}; export it with opset {FIRST_OPSET} or later, or convert it \
                 with Python's `onnx.version_converter`"
            ));
        }
        lacks
    }
}

/// Refuses a model with one error for all that is unsupported. Warns of doubles and a newer opset.
pub(super) fn check(graph: &GraphDef) -> Result<()> {
    let mut needs = Needs::default();
    for port in graph.inputs.iter().chain(&graph.outputs) {
        // A missing type is a fault of the file, which is reported when its port is read.
        if port.has_type()? {
            needs.types.insert(port.type_code()?);
        }
    }
    needs.add_graph(graph);
    let lacks = needs.lacks();
    if !lacks.is_empty() {
        let operators = needs.operators.into_keys().map(String::from).collect();
        return Err(Error::Unsupported {
            operators,
            message: format!("it {}", lacks.join(". It also ")),
        });
    }
    if needs.opsets.contains(&None) {
        return Err(invalid("it names no opset of the standard operators"));
    }
    if let Some(&Some(new)) = needs.opsets.last().filter(|&&opset| opset > Some(LAST_OPSET)) {
        notice::warn(format_args!(
            "the model is of opset {new}, and this version knows up to {LAST_OPSET}. Its operators \
             run as in that one, so compare its results with another runtime's"
        ));
    }
    if needs.types.iter().flatten().any(|&code| ElementType::named_by(code) == Ok(ElementType::F64))
    {
        notice::warn(format_args!(
            "the model has doubles, which are computed as f32: to about 7 digits, and up to 3.4e38"
        ));
    }
    Ok(())
}

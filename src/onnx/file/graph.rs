//! A graph as its file describes it.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use prost::bytes::Bytes;

use super::proto::{self, decode};
use super::{is_standard, order, text};
use crate::Result;
use crate::onnx::errors::{invalid, unsupported};

/// How deep graphs may lie within graphs.
const MAX_NESTING: usize = 16;

pub(in crate::onnx) struct GraphDef {
    /// Each comes after those that it reads from.
    pub nodes: Vec<NodeDef>,
    pub initializers: Vec<proto::Tensor>,
    pub inputs: Vec<proto::ValueInfo>,
    pub outputs: Vec<proto::ValueInfo>,
    /// The names that it reads from the graphs around it.
    free: BTreeSet<String>,
}

pub(in crate::onnx) struct NodeDef {
    name: String,
    /// With its domain in front, unless that is the standard one.
    pub op: String,
    /// An empty name stands for an optional input or output that is left out.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(String, Attribute)>,
    /// The names that its subgraphs read from outside.
    pub captures: Vec<String>,
}

pub(in crate::onnx) enum Attribute {
    Float(f32),
    Int(i64),
    Text(String),
    Tensor(Box<proto::Tensor>),
    Graph(GraphDef),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
    /// A kind that no operator here reads.
    Other,
}

impl GraphDef {
    pub(super) fn parse(bytes: &Bytes, depth: usize) -> Result<Self> {
        if depth > MAX_NESTING {
            return Err(invalid(format!("its graphs nest past the limit of {MAX_NESTING} levels")));
        }
        let graph: proto::Graph = decode(bytes)?;
        if !graph.sparse_initializer.is_empty() {
            return Err(unsupported("sparse weights are not supported; export them as dense ones"));
        }
        let initializers = named(&graph.initializer, |tensor: &proto::Tensor| &tensor.name)?;
        let mut inputs = named(&graph.input, |input: &proto::ValueInfo| &input.name)?;
        let outputs = named(&graph.output, |output: &proto::ValueInfo| &output.name)?;
        let nodes = graph.node.iter().map(|node| NodeDef::parse(node, depth));
        let nodes = nodes.collect::<Result<Vec<_>>>()?;

        // Older exporters list every weight as an input too.
        let weights: HashSet<_> = initializers.iter().map(|tensor| &tensor.name).collect();
        inputs.retain(|input| !weights.contains(&input.name));
        let given = (initializers.iter().map(|tensor| &tensor.name))
            .chain(inputs.iter().map(|input| &input.name));
        let made = nodes.iter().flat_map(|node| &node.outputs).filter(|name| !name.is_empty());
        let mut own = HashSet::new();
        if let Some(name) = given.chain(made).find(|&name| !own.insert(name.clone())) {
            return Err(invalid(format!("it gives the name {name:?} to two values")));
        }

        let nodes = order::sorted(nodes)?;
        let mut graph = Self { nodes, initializers, inputs, outputs, free: BTreeSet::new() };
        let free = graph.reads().filter(|&name| !name.is_empty() && !own.contains(name));
        graph.free = free.map(String::from).collect();
        match graph.free.first() {
            Some(name) if depth == 0 => {
                Err(invalid(format!("{name:?} is read, but nothing makes it")))
            }
            _ if graph.outputs.is_empty() => Err(invalid("a graph has no outputs")),
            _ => Ok(graph),
        }
    }

    /// Every name that a node or an output reads.
    pub fn reads(&self) -> impl Iterator<Item = &str> {
        let outputs = self.outputs.iter().map(|output| output.name.as_str());
        self.nodes.iter().flat_map(NodeDef::reads).chain(outputs)
    }
}

/// Decodes messages, each of which must have a name.
fn named<M: prost::Message + Default>(all: &[Bytes], name: fn(&M) -> &String) -> Result<Vec<M>> {
    let one = |bytes| match decode(bytes)? {
        message if name(&message).is_empty() => Err(invalid("a value has no name")),
        message => Ok(message),
    };
    all.iter().map(one).collect()
}

impl NodeDef {
    fn parse(bytes: &Bytes, depth: usize) -> Result<Self> {
        let proto::Node { input, mut output, name, op_type, attribute, domain } = decode(bytes)?;
        if op_type.is_empty() {
            return Err(invalid(format!("node {name:?} has no operator")));
        }
        while output.last().is_some_and(String::is_empty) {
            output.pop();
        }
        let attributes = attribute.iter().map(|attribute| Attribute::parse(attribute, depth));
        let mut node = Self {
            name,
            op: if is_standard(&domain) { op_type } else { format!("{domain}::{op_type}") },
            inputs: input,
            outputs: output,
            attributes: attributes.collect::<Result<_>>()?,
            captures: Vec::new(),
        };
        let captures: BTreeSet<_> = node.subgraphs().flat_map(|graph| &graph.free).collect();
        node.captures = captures.into_iter().cloned().collect();
        Ok(node)
    }

    /// Its inputs, and then its captures.
    pub fn reads(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().chain(&self.captures).map(String::as_str)
    }

    pub fn subgraphs(&self) -> impl Iterator<Item = &GraphDef> {
        self.attributes.iter().filter_map(|(_, attribute)| match attribute {
            Attribute::Graph(graph) => Some(graph),
            _ => None,
        })
    }
}

impl fmt::Display for NodeDef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let op = self.op.escape_debug();
        match (self.name.as_str(), self.outputs.first()) {
            ("", Some(output)) => write!(f, "the {op} node that makes {output:?}"),
            (name, _) => write!(f, "{op} node {name:?}"),
        }
    }
}

impl Attribute {
    fn parse(bytes: &Bytes, depth: usize) -> Result<(String, Self)> {
        let stored: proto::Attribute = decode(bytes)?;
        if stored.name.is_empty() {
            return Err(invalid("an attribute has no name"));
        }
        // The numbers of `AttributeProto.AttributeType`.
        let attribute = match stored.kind {
            _ if !stored.ref_attr_name.is_empty() => Self::Other,
            1 => Self::Float(stored.f),
            2 => Self::Int(stored.i),
            3 => Self::Text(text(&stored.s)),
            4 => Self::Tensor(Box::new(decode(&stored.t)?)),
            5 => Self::Graph(GraphDef::parse(&stored.g, depth + 1)?),
            6 => Self::Floats(stored.floats),
            7 => Self::Ints(stored.ints),
            _ => Self::Other,
        };
        Ok((stored.name, attribute))
    }
}

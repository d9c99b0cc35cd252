//! A graph as its file describes it.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use prost::bytes::Bytes;

use super::functions::{Depth, Frame};
use super::order;
use super::proto::{self, decode};
use crate::onnx::ModelOptions;
use crate::onnx::errors::{invalid, unsupported};
use crate::{Error, Result};

pub(in crate::onnx) struct GraphDef {
    /// Those that an output needs. Each comes after those that it reads from.
    pub nodes: Vec<NodeDef>,
    pub initializers: Vec<proto::Tensor>,
    /// One that is among the `initializers` too has a default.
    pub inputs: Vec<proto::ValueInfo>,
    /// The inputs that are constants, as nobody asked to override their defaults.
    pub fixed_inputs: Vec<String>,
    pub outputs: Vec<proto::ValueInfo>,
    /// The names that it reads from the graphs around it.
    pub(super) free: BTreeSet<String>,
}

pub(in crate::onnx) struct NodeDef {
    name: String,
    /// With its domain in front, unless that is the standard one.
    pub op: String,
    /// The version of the standard operators, if the file names one.
    pub opset: Option<i64>,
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
    Texts(Vec<String>),
    /// A kind that no operator here reads.
    Other,
}

impl GraphDef {
    pub(super) fn parse(
        graph: proto::Graph,
        frame: &Frame<'_>,
        depth: Depth,
        options: &ModelOptions,
    ) -> Result<Self> {
        if !graph.sparse_initializer.is_empty() {
            return Err(unsupported("sparse weights are not supported; export them as dense ones"));
        }
        let initializers =
            named(&graph.initializer, frame, |tensor: &mut proto::Tensor| &mut tensor.name)?;
        let values = |all| named(all, frame, |value: &mut proto::ValueInfo| &mut value.name);
        let (inputs, mut outputs) = (values(&graph.input)?, values(&graph.output)?);
        if outputs.is_empty() {
            return Err(invalid("a graph has no outputs"));
        }
        if let Some(names) = &options.outputs {
            outputs = chosen(names, outputs, values(&graph.value_info)?)?;
        }
        let mut nodes = Vec::new();
        graph.node.iter().try_for_each(|node| frame.read_node(node, depth, &mut nodes))?;

        let weights: HashSet<_> = initializers.iter().map(|tensor| &tensor.name).collect();
        let (fixed, inputs): (Vec<_>, Vec<_>) = (inputs.into_iter()).partition(|input| {
            weights.contains(&input.name) && !options.overridable.contains(&input.name)
        });
        let given = (initializers.iter().map(|tensor| &tensor.name))
            .chain(inputs.iter().map(|input| &input.name).filter(|name| !weights.contains(name)));
        let made = nodes.iter().flat_map(|node| &node.outputs).filter(|name| !name.is_empty());
        let mut own = HashSet::new();
        if let Some(name) = given.chain(made).find(|&name| !own.insert(name.clone())) {
            return Err(invalid(format!("it gives the name {name:?} to two values")));
        }

        let (nodes, fixed_inputs) =
            (order::sorted(nodes)?, fixed.into_iter().map(|input| input.name).collect());
        let mut graph =
            Self { nodes, initializers, inputs, fixed_inputs, outputs, free: BTreeSet::new() };
        graph.drop_unread();
        let free = graph.reads().filter(|&name| !name.is_empty() && !own.contains(name));
        graph.free = free.map(String::from).collect();
        Ok(graph)
    }

    fn drop_unread(&mut self) {
        let mut read: HashSet<_> =
            self.outputs.iter().chain(&self.inputs).map(|port| port.name.clone()).collect();
        self.nodes.reverse();
        self.nodes.retain(|node| {
            // One with no outputs stays, to be refused.
            let is_read =
                node.outputs.is_empty() || node.outputs.iter().any(|name| read.contains(name));
            read.extend(node.reads().filter(|name| is_read && !name.is_empty()).map(String::from));
            is_read
        });
        self.nodes.reverse();
        self.initializers.retain(|tensor| read.contains(&tensor.name));
    }

    /// Every name that a node or an output reads.
    pub fn reads(&self) -> impl Iterator<Item = &str> {
        let outputs = self.outputs.iter().map(|output| output.name.as_str());
        self.nodes.iter().flat_map(NodeDef::reads).chain(outputs)
    }
}

/// Decodes messages, each of which must have a name.
fn named<M: prost::Message + Default>(
    all: &[Bytes],
    frame: &Frame<'_>,
    name: fn(&mut M) -> &mut String,
) -> Result<Vec<M>> {
    let one = |bytes| {
        let mut message = decode(bytes)?;
        let name = name(&mut message);
        *name = frame.renamed(std::mem::take(name));
        if name.is_empty() { Err(invalid("a value has no name")) } else { Ok(message) }
    };
    all.iter().map(one).collect()
}

/// The declarations of the values that a caller wants as outputs.
fn chosen(
    names: &[String],
    outputs: Vec<proto::ValueInfo>,
    inner: Vec<proto::ValueInfo>,
) -> Result<Vec<proto::ValueInfo>> {
    let refused = |what: String| {
        let all: Vec<_> = outputs.iter().map(|output| &output.name).collect();
        let message =
            format!("{what}; choose among {all:?}, and the values whose types the file declares");
        Error::InvalidArgument { op: "ModelOptions::outputs", message }
    };
    if names.is_empty() {
        return Err(refused("no output is chosen".into()));
    }
    let find = |(at, name): (usize, &String)| match outputs
        .iter()
        .chain(&inner)
        .find(|own| own.name == *name)
    {
        Some(_) if names[..at].contains(name) => Err(refused(format!("{name:?} is chosen twice"))),
        Some(found) => Ok(found.clone()),
        None => Err(refused(format!("there is no output {name:?}"))),
    };
    names.iter().enumerate().map(find).collect()
}

impl NodeDef {
    pub(super) fn new(
        name: String,
        op: String,
        opset: Option<i64>,
        [inputs, mut outputs]: [Vec<String>; 2],
        attributes: Vec<(String, Attribute)>,
    ) -> Self {
        while outputs.last().is_some_and(String::is_empty) {
            outputs.pop();
        }
        let free = attributes.iter().filter_map(|(_, attribute)| match attribute {
            Attribute::Graph(graph) => Some(&graph.free),
            _ => None,
        });
        let captures = BTreeSet::from_iter(free.flatten()).into_iter().cloned().collect();
        Self { name, op, opset, inputs, outputs, attributes, captures }
    }

    /// Its inputs, and then its captures.
    pub fn reads(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().chain(&self.captures).map(String::as_str)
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

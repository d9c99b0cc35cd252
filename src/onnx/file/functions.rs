//! Reading nodes, with each call of one of the file's own functions replaced by its body.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use prost::bytes::Bytes;

use super::proto::{self, decode};
use super::{Attribute, GraphDef, NodeDef, is_standard, standard_opset, text, upgrade};
use crate::Result;
use crate::onnx::errors::invalid;

/// How deep graphs may lie within graphs, and calls within calls.
const MAX_NESTING: usize = 16;
const MAX_CALL_DEPTH: usize = 32;
/// What all calls together may expand to. Their inputs and outputs count as nodes.
const MAX_NODES: usize = 1 << 17;
const MAX_BYTES: usize = 16 << 20;
/// What a name takes in memory, however short it is in the file.
const NAME_BYTES: usize = 48;

/// The functions of a file, and what calls of them have made so far.
pub(super) struct Functions {
    /// By domain, name and overload, with the size of each in the file.
    defined: HashMap<[String; 3], (proto::Function, usize)>,
    nodes: Cell<usize>,
    bytes: Cell<usize>,
}

/// What the names in a node mean: those of the main graph, or of one call.
pub(super) struct Frame<'a> {
    functions: &'a Functions,
    opset: Option<i64>,
    /// Makes a call's names its own. The main graph has none.
    suffix: String,
    /// The optional inputs that the call leaves out.
    absent: HashSet<&'a str>,
    attributes: HashMap<String, Argument<'a>>,
}

/// An attribute, with its size in the file and the frame that wrote it.
#[derive(Clone)]
struct Argument<'a> {
    stored: Rc<proto::Attribute>,
    bytes: usize,
    frame: &'a Frame<'a>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Depth {
    graphs: usize,
    calls: usize,
}

impl Functions {
    pub fn parse(all: &[Bytes]) -> Result<Self> {
        let one = |bytes: &Bytes| {
            let function: proto::Function = decode(bytes)?;
            if function.name.is_empty() {
                return Err(invalid("a function has no name"));
            }
            let key = [&function.domain, &function.name, &function.overload].map(String::clone);
            Ok((key, (function, bytes.len())))
        };
        let defined = all.iter().map(one).collect::<Result<_>>()?;
        Ok(Self { defined, nodes: Cell::new(0), bytes: Cell::new(0) })
    }

    pub fn frame(&self, opset: Option<i64>) -> Frame<'_> {
        let (suffix, absent, attributes) = Default::default();
        Frame { functions: self, opset, suffix, absent, attributes }
    }

    fn spend(&self, nodes: usize, bytes: usize) -> Result<()> {
        self.nodes.set(self.nodes.get() + nodes);
        self.bytes.set(self.bytes.get() + bytes);
        match self.nodes.get() > MAX_NODES || self.bytes.get() > MAX_BYTES {
            true => Err(invalid(format!(
                "its functions expand past the limit of {MAX_NODES} nodes or {} MiB; inline them \
                 with Python's `onnx.inliner`",
                MAX_BYTES >> 20
            ))),
            false => Ok(()),
        }
    }
}

impl<'a> Frame<'a> {
    /// The name in the whole model of a value that has this one here.
    pub fn renamed(&self, name: String) -> String {
        if name.is_empty() || self.absent.contains(&*name) {
            String::new()
        } else {
            name + &self.suffix
        }
    }

    /// Appends the nodes that `bytes` stand for.
    pub fn read_node(
        &'a self,
        bytes: &Bytes,
        depth: Depth,
        nodes: &mut Vec<NodeDef>,
    ) -> Result<()> {
        let proto::Node { input, output, name, op_type, attribute, domain, overload } =
            decode(bytes)?;
        if op_type.is_empty() {
            return Err(invalid(format!("node {name:?} has no operator")));
        }
        if !self.suffix.is_empty() {
            self.functions.spend(0, NAME_BYTES * (input.len() + output.len() + attribute.len()))?;
        }
        let [inputs, outputs] =
            [input, output].map(|names| names.into_iter().map(|name| self.renamed(name)).collect());
        let arguments = attribute.iter().filter_map(|bytes| self.argument(bytes).transpose());
        let key = [domain, op_type, overload];
        if let Some((function, size)) = self.functions.defined.get(&key) {
            self.functions.spend(
                function.node.len() + function.input.len() + function.output.len() + 1,
                *size,
            )?;
            return self.call(
                function,
                [inputs, outputs],
                arguments.collect::<Result<_>>()?,
                depth,
                nodes,
            );
        }
        let [domain, op_type, _] = key;
        let op = if is_standard(&domain) { op_type } else { format!("{domain}::{op_type}") };
        let attributes =
            arguments.map(|named| named.and_then(|(name, own)| Ok((name, own.parsed(depth)?))));
        let node = NodeDef::new(
            name,
            op,
            self.opset,
            [inputs, outputs],
            attributes.collect::<Result<_>>()?,
        );
        upgrade::append(node, nodes)
    }

    /// A named attribute. `None` if it refers to one that the call leaves out.
    fn argument(&'a self, bytes: &Bytes) -> Result<Option<(String, Argument<'a>)>> {
        let stored: proto::Attribute = decode(bytes)?;
        let name = stored.name.clone();
        if name.is_empty() {
            return Err(invalid("an attribute has no name"));
        }
        if stored.ref_attr_name.is_empty() || self.suffix.is_empty() {
            return Ok(Some((
                name,
                Argument { stored: stored.into(), bytes: bytes.len(), frame: self },
            )));
        }
        let Some(given) = self.attributes.get(&stored.ref_attr_name) else { return Ok(None) };
        self.functions.spend(0, given.bytes)?;
        Ok(Some((name, given.clone())))
    }

    fn call(
        &'a self,
        function: &'a proto::Function,
        [inputs, outputs]: [Vec<String>; 2],
        arguments: Vec<(String, Argument<'a>)>,
        depth: Depth,
        nodes: &mut Vec<NodeDef>,
    ) -> Result<()> {
        let name = &function.name;
        if depth.calls == MAX_CALL_DEPTH {
            return Err(invalid(format!(
                "function {name:?} calls itself, or calls nest past the limit of {MAX_CALL_DEPTH} levels"
            )));
        }
        if inputs.len() > function.input.len() || outputs.len() > function.output.len() {
            return Err(invalid(format!(
                "a call of {name:?} has more inputs or outputs than the function"
            )));
        }
        let defaults =
            function.attribute_proto.iter().filter_map(|bytes| self.argument(bytes).transpose());
        let mut attributes = defaults.collect::<Result<HashMap<_, _>>>()?;
        attributes.extend(arguments);
        let is_absent = |&(at, _): &(usize, &String)| inputs.get(at).is_none_or(String::is_empty);
        let frame = Frame {
            functions: self.functions,
            opset: standard_opset(&function.opset_import).or(self.opset),
            suffix: format!("#{}", self.functions.nodes.get()),
            absent: function
                .input
                .iter()
                .enumerate()
                .filter(is_absent)
                .map(|(_, own)| &**own)
                .collect(),
            attributes,
        };
        let inner =
            |names: &[String]| Vec::from_iter(names.iter().map(|own| frame.renamed(own.clone())));
        let links = |from: Vec<String>, to: Vec<String>| {
            let given =
                from.into_iter().zip(to).filter(|(from, to)| !from.is_empty() && !to.is_empty());
            given.map(|(from, to)| {
                NodeDef::new(
                    String::new(),
                    "Identity".into(),
                    frame.opset,
                    [vec![from], vec![to]],
                    Vec::new(),
                )
            })
        };
        nodes.extend(links(inputs, inner(&function.input)));
        let depth = Depth { calls: depth.calls + 1, ..depth };
        function.node.iter().try_for_each(|node| frame.read_node(node, depth, nodes))?;
        nodes.extend(links(inner(&function.output), outputs));
        Ok(())
    }
}

impl Argument<'_> {
    fn parsed(self, depth: Depth) -> Result<Attribute> {
        let stored = Rc::unwrap_or_clone(self.stored);
        // The numbers of `AttributeProto.AttributeType`.
        Ok(match stored.kind {
            _ if !stored.ref_attr_name.is_empty() => Attribute::Other,
            1 => Attribute::Float(stored.f),
            2 => Attribute::Int(stored.i),
            3 => Attribute::Text(text(&stored.s)),
            4 => Attribute::Tensor(Box::new(decode(&stored.t)?)),
            5 if depth.graphs == MAX_NESTING => {
                return Err(invalid(format!(
                    "its graphs nest past the limit of {MAX_NESTING} levels"
                )));
            }
            5 => {
                let (graph, depth): (proto::Graph, _) =
                    (decode(&stored.g)?, Depth { graphs: depth.graphs + 1, ..depth });
                if !self.frame.suffix.is_empty() {
                    self.frame.functions.spend(graph.node.len(), 0)?;
                }
                Attribute::Graph(GraphDef::parse(graph, self.frame, depth, &Default::default())?)
            }
            6 => Attribute::Floats(stored.floats),
            7 => Attribute::Ints(stored.ints),
            8 => Attribute::Texts(stored.strings.iter().map(|own| text(own)).collect()),
            _ => Attribute::Other,
        })
    }
}

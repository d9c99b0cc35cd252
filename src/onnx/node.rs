//! What an operator sees of its node, when the model is loaded.

use super::Value;
use super::compile::Compiler;
use super::errors::invalid;
use super::file::{Attribute, GraphDef, NodeDef};
use super::graph::{Graph, Source};
use super::operators::Operator;
use crate::gpu::Call;
use crate::{Error, Result};

/// A node, which tracks the attributes that were read. An unread one fails the load, since
/// ignoring it could give a wrong result.
pub(super) struct Node<'a> {
    pub opset: i64,
    pub call: Call<'a>,
    compiler: Compiler<'a>,
    def: &'a NodeDef,
    sources: &'a [Source],
    unread: Vec<&'a (String, Attribute)>,
    released: Vec<usize>,
}

/// Defines a method that reads an attribute of one kind.
macro_rules! readers {
    ($($method:ident: $variant:ident -> $result:ty, $kind:literal;)*) => {$(
        pub fn $method(&mut self, name: &str) -> Result<Option<$result>> {
            self.take(name, $kind, |attribute| match attribute {
                Attribute::$variant(value) => Some(value.clone()),
                _ => None,
            })
        }
    )*};
}

impl<'a> Node<'a> {
    pub fn new(compiler: Compiler<'a>, def: &'a NodeDef, sources: &'a [Source]) -> Self {
        let (opset, unread) = (def.opset.unwrap_or_default(), def.attributes.iter().collect());
        Self { opset, call: compiler.call, compiler, def, sources, unread, released: Vec::new() }
    }

    pub fn missing(&self, name: &str) -> Error {
        invalid(format!("it needs the attribute {name}"))
    }

    /// How many inputs the node names.
    pub fn inputs(&self) -> usize {
        self.def.inputs.len()
    }

    /// How many outputs the node names.
    pub fn outputs(&self) -> usize {
        self.def.outputs.len()
    }

    pub fn wants(&self, output: usize) -> bool {
        self.def.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    /// An input that is the same in every run.
    pub fn constant(&self, input: usize) -> Option<&'a Value> {
        self.sources[..self.inputs()].get(input)?.constant()
    }

    /// Frees a constant input, because the operator keeps it in another form.
    pub fn release(&mut self, input: usize) {
        self.released.push(input);
    }

    /// Whether an optional input is there.
    pub fn is_given(&self, input: usize) -> bool {
        !matches!(self.sources[..self.inputs()].get(input), None | Some(Source::Absent))
    }

    fn take<T>(
        &mut self,
        name: &str,
        kind: &str,
        read: impl FnOnce(&'a Attribute) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(at) = self.unread.iter().position(|(own, _)| own == name) else { return Ok(None) };
        let value = read(&self.unread.remove(at).1);
        value.map(Some).ok_or_else(|| invalid(format!("attribute {name} must be {kind}")))
    }

    readers! {
        int: Int -> i64, "an integer";
        float: Float -> f32, "a float";
        text: Text -> String, "a string";
        ints: Ints -> Vec<i64>, "a list of integers";
        floats: Floats -> Vec<f32>, "a list of floats";
        texts: Texts -> Vec<String>, "a list of strings";
    }

    /// A list of integers from 0 to 2³¹ − 1.
    pub fn sizes(&mut self, name: &str) -> Result<Option<Vec<usize>>> {
        let Some(values) = self.ints(name)? else { return Ok(None) };
        let sizes = values.iter().map(|&value| usize::try_from(i32::try_from(value).ok()?).ok());
        sizes.collect::<Option<_>>().map(Some).ok_or_else(|| {
            invalid(format!("attribute {name} is {values:?}, but each must be from 0 to 2³¹ − 1"))
        })
    }

    /// An integer from 1 to 2³¹ − 1.
    pub fn count(&mut self, name: &str) -> Result<Option<usize>> {
        match self.int(name)? {
            Some(value @ 1..=0x7fff_ffff) => Ok(Some(value as usize)),
            Some(value) => {
                Err(invalid(format!("attribute {name} is {value}, but must be from 1 to 2³¹ − 1")))
            }
            None => Ok(None),
        }
    }

    /// 0 or 1. Runtimes disagree on what any other number means.
    pub fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        match self.int(name)?.unwrap_or(default.into()) {
            value @ (0 | 1) => Ok(value == 1),
            value => Err(invalid(format!("attribute {name} is {value}, but must be 0 or 1"))),
        }
    }

    /// A string that names one of `choices`, of which the first is the default.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(text) = self.text(name)? else { return Ok(choices[0].1) };
        choices.iter().find(|(own, _)| *own == text).map(|&(_, choice)| choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| name).collect();
            invalid(format!("attribute {name} is {text:?}, but must be one of {names:?}"))
        })
    }

    pub fn tensor(&mut self, name: &str) -> Result<Option<Value>> {
        let tensor = self.take(name, "a tensor", |attribute| match attribute {
            Attribute::Tensor(tensor) => Some(tensor),
            _ => None,
        })?;
        tensor.map(|tensor| tensor.load(self.call, self.compiler.folder)).transpose()
    }

    /// A subgraph, to be run with [`Inputs::run_graph`](super::inputs::Inputs::run_graph).
    pub fn graph(&mut self, name: &str) -> Result<(Graph, &'a GraphDef)> {
        let def = self.take(name, "a graph", |attribute| match attribute {
            Attribute::Graph(graph) => Some(graph),
            _ => None,
        })?;
        let def = def.ok_or_else(|| self.missing(name))?;
        let names = self.def.captures.iter().map(String::as_str);
        let captures: Vec<_> = names.zip(&self.sources[self.inputs()..]).collect();
        Ok((Compiler { is_main: false, ..self.compiler }.compile(def, &captures)?, def))
    }

    /// Checks that `operator` accounts for all of the node. Gives the inputs that were released.
    pub fn finish(self, operator: &Operator) -> Result<Vec<usize>> {
        if !self.unread.is_empty() {
            let names: Vec<_> = self.unread.iter().map(|(name, _)| name).collect();
            return Err(super::errors::unsupported(format!(
                "the attributes {names:?} are not supported in opset {}, or are given twice",
                self.opset
            )));
        }
        let (named, most) = (self.outputs(), operator.most_outputs);
        if !(1..=most).contains(&named) {
            return Err(invalid(format!("it names {named} outputs, but has from 1 to {most}")));
        }
        Ok(self.released)
    }
}

//! From a file's graph to one that runs: builds the operators, folds the constants, and fuses.
//!
//! A weight is uploaded for its first reader. A constant that only folded nodes read is freed after
//! the last of them, so a load never holds all the intermediate results at once.

use std::collections::HashMap;

use super::errors::{invalid, within};
use super::file::{Folder, GraphDef, NodeDef};
use super::fuse::{Draft, Shapes, fuse};
use super::graph::{Graph, Run, Source, Step};
use super::node::Node;
use super::operators::{self, Role, ShapeRule};
use super::wide::Wide;
use super::{Dim, Value};
use crate::gpu::Call;
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct Compiler<'a> {
    pub call: Call<'a>,
    /// The run in which all constants are folded.
    pub run: &'a Run<'a>,
    pub folder: Option<&'a Folder>,
    /// A subgraph may never run, so its faults must wait until it does.
    pub is_main: bool,
}

/// The names that a graph knows so far.
struct Scope<'a> {
    sources: HashMap<&'a str, Source>,
    draft: Draft,
}

impl<'a> Scope<'a> {
    fn new_slot(&mut self, name: &'a str) -> usize {
        let slot = self.draft.new_slot();
        self.sources.insert(name, Source::Slot(slot));
        slot
    }

    fn find(&self, name: &str) -> Result<Source> {
        match name {
            "" => Ok(Source::Absent),
            _ => (self.sources.get(name).cloned())
                .ok_or_else(|| invalid(format!("{name:?} is read, but nothing makes it"))),
        }
    }
}

impl Compiler<'_> {
    /// `captures` are the outer values that the graph will get after its own inputs.
    pub fn compile<'g>(
        self,
        graph: &'g GraphDef,
        captures: &[(&'g str, &Source)],
    ) -> Result<Graph> {
        let draft = Draft { steps: Vec::new(), slots: graph.inputs.len(), outputs: Vec::new() };
        let (mut scope, mut shapes) = (Scope { sources: HashMap::new(), draft }, Shapes::default());
        for &(name, source) in captures {
            scope.new_slot(name);
            if source.constant().is_some() {
                scope.sources.insert(name, source.clone());
            }
        }
        for (slot, input) in graph.inputs.iter().enumerate() {
            scope.sources.insert(&input.name, Source::Slot(slot));
            // Only the model's own inputs are checked against what they declare.
            let size = |dim: Dim| if let Dim::Fixed(size) = dim { Some(size) } else { None };
            if self.is_main
                && let Some(dims) = input.port()?.shape
                && let Some(shape) = dims.into_iter().map(size).collect::<Option<Vec<_>>>()
                && self.call.element_count(&shape).is_ok()
            {
                shapes.fix(slot, &shape);
            }
        }
        // A weight is loaded for its first reader, and a constant is freed after its last.
        let weights: HashMap<_, _> =
            graph.initializers.iter().map(|tensor| (&*tensor.name, tensor)).collect();
        let load = |scope: &mut Scope<'g>, name: &'g str| -> Result<()> {
            if let Some(tensor) = weights.get(name).filter(|_| !scope.sources.contains_key(name)) {
                let value = tensor.load(self.call, self.folder)?;
                value.charge_to(self.call, &self.run.ledger)?;
                scope.sources.insert(name, Source::Constant(value));
            }
            Ok(())
        };
        let mut reads_left = HashMap::<_, usize>::new();
        graph.reads().for_each(|name| *reads_left.entry(name).or_default() += 1);

        for node in &graph.nodes {
            node.reads().try_for_each(|name| load(&mut scope, name))?;
            let mut step = self.build(node, &scope).map_err(|error| within(node, error))?;
            for name in node.reads() {
                if *reads_left.entry(name).and_modify(|left| *left -= 1).or_default() == 0 {
                    scope.sources.remove(name);
                }
            }
            if let Role::Identity = step.operator.role {
                scope.sources.insert(&node.outputs[0], step.sources.swap_remove(0));
                continue;
            }
            shapes.bypass(self.call, &mut scope.draft, &mut step);
            step.targets = node.outputs.iter().map(|name| scope.new_slot(name)).collect();
            match self.fold(&step)? {
                Some(values) => scope.sources.extend(
                    node.outputs
                        .iter()
                        .map(String::as_str)
                        .zip(values.into_iter().map(Source::Constant))
                        .filter(|(name, _)| reads_left.contains_key(name)),
                ),
                None => scope.draft.steps.push(step),
            }
        }
        graph.outputs.iter().try_for_each(|output| load(&mut scope, &output.name))?;
        let outputs = graph.outputs.iter().map(|output| scope.find(&output.name));
        let mut draft = Draft { outputs: outputs.collect::<Result<_>>()?, ..scope.draft };
        // Frees the weights that fusing is about to replace.
        drop(scope.sources);
        shapes.insert_into(&mut draft);
        let Draft { steps, slots, outputs } = fuse(self.call, draft)?;
        Ok(Graph::new(slots, steps, outputs))
    }

    fn build(self, def: &NodeDef, scope: &Scope<'_>) -> Result<Step> {
        let (op, arity, build) = operators::find(def).ok_or_else(|| invalid("it is unknown"))?;
        let needed = def.inputs.iter().take(*arity.start());
        if !arity.contains(&def.inputs.len()) || needed.into_iter().any(String::is_empty) {
            let (least, most) = (arity.start(), arity.end());
            let most = if *most < usize::MAX { &format!(" and at most {most}") } else { "" };
            return Err(invalid(format!(
                "its inputs are {:?}, but it takes at least {least}{most}",
                def.inputs
            )));
        }
        let mut sources = def.reads().map(|name| scope.find(name)).collect::<Result<Vec<_>>>()?;
        let mut node =
            Node::new(Self { call: Call::new(op, self.call.gpu), ..self }, def, &sources);
        let mut operator = build(&mut node)?;
        if let (None, [_]) = (&operator.shape, &def.outputs[..]) {
            operator.shape = ShapeRule::common(op);
        }
        if operator.wide == Wide::Never {
            operator.wide = Wide::common(op);
        }
        node.finish(&operator)?.into_iter().for_each(|input| sources[input] = Source::Absent);
        let (label, captures) = (def.to_string(), def.captures.len());
        Ok(Step { op, label, operator, sources, captures, targets: Vec::new() })
    }

    /// The results of a step, if they are the same in every run.
    fn fold(self, step: &Step) -> Result<Option<Vec<Value>>> {
        // Each loop could take all the rounds that a whole run may, so none runs at load.
        if step.reads().next().is_some() || matches!(step.operator.role, Role::Control) {
            return Ok(None);
        }
        let kept = |value: Value| {
            let value = value.placed_as_constant(self.call)?;
            value.charge_to(self.call, &self.run.ledger).map(|()| value)
        };
        let results =
            step.evaluate(self.run, &[]).and_then(|all| all.into_iter().map(kept).collect());
        match results {
            Ok(values) => Ok(Some(values)),
            Err(error @ Error::DeviceLost { .. }) => Err(error),
            Err(error) if self.is_main => Err(error),
            Err(_) => Ok(None),
        }
    }
}

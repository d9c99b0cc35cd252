//! Several steps that run as one where their inputs suit it, and else one by one.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::gpu::Call;
use crate::onnx::Value;
use crate::onnx::errors::within;
use crate::onnx::graph::{Slot, Source, Step};
use crate::onnx::inputs::Inputs;
use crate::onnx::operators::Operator;
use crate::{Error, Result};

/// The values of a fused step during one run, by the graph's own slots.
pub(super) struct Region<'a> {
    pub call: Call<'a>,
    inputs: &'a Inputs<'a>,
    /// The slot of each of `inputs`, sorted.
    outer: &'a [Slot],
    inner: HashMap<Slot, Value>,
}

impl Region<'_> {
    /// A constant, a value from outside, or one that has been made here.
    pub fn get<'a>(&'a self, source: &'a Source) -> Option<&'a Value> {
        let Source::Slot(slot) = source else { return source.constant() };
        match self.outer.binary_search(slot) {
            Ok(index) => self.inputs.optional(index),
            Err(_) => self.inner.get(slot),
        }
    }

    pub fn set(&mut self, slot: Slot, value: Value) {
        self.inner.insert(slot, value);
    }

    /// Runs one member, and keeps its results.
    pub fn run(&mut self, step: &Step) -> Result<()> {
        let values: Vec<_> = step.sources.iter().map(|source| self.get(source)).collect();
        let results = step.apply(self.inputs.run, &values)?;
        step.targets.iter().zip(results).for_each(|(&slot, value)| self.set(slot, value));
        Ok(())
    }

    /// Shows `read` the inputs of a member. Those that have not been made are left out.
    pub fn with_inputs<T>(
        &self,
        step: &Step,
        read: impl FnOnce(&Inputs<'_>) -> Result<T>,
    ) -> Result<T> {
        let own: Vec<_> = step.sources.iter().map(|source| self.get(source)).collect();
        let call = Call::new(step.op, self.call.gpu);
        read(&Inputs { call, run: self.inputs.run, own: &own, captured: &[] })
            .map_err(|error| within(&step.label, error))
    }
}

/// One step that makes `targets`, as `members` would in their order. There is at least one member.
///
/// `fast` gives a value for each target, or `None` to run the members one by one. They also run so
/// if `fast` refuses its arguments, since the member at fault gives a better error, and since the
/// host can hold integers that the device cannot.
pub(super) fn fused(
    members: Vec<Step>,
    targets: &[Slot],
    fast: impl Fn(&mut Region<'_>) -> Result<Option<Vec<Value>>> + Send + Sync + 'static,
) -> Step {
    let made: HashSet<_> = members.iter().flat_map(|step| step.targets.clone()).collect();
    let outer = members.iter().flat_map(Step::reads).filter(|slot| !made.contains(slot));
    let outer = Vec::from_iter(BTreeSet::from_iter(outer));
    let mut last_uses = HashMap::new();
    for (index, step) in members.iter().enumerate() {
        last_uses.extend(step.reads().map(|slot| (slot, index)));
    }
    last_uses.retain(|slot, _| !targets.contains(slot));

    let label = format!("the nodes fused with {}", members[members.len() - 1].label);
    let (sources, results) = (outer.iter().copied().map(Source::Slot).collect(), targets.to_vec());
    let operator = Operator::multiple(targets.len(), move |inputs| {
        let mut region = Region { call: inputs.call, inputs, outer: &outer, inner: HashMap::new() };
        match fast(&mut region) {
            Ok(Some(values)) => return Ok(values),
            Ok(None)
            | Err(
                Error::Shape { .. }
                | Error::DType { .. }
                | Error::InvalidArgument { .. }
                | Error::TooLarge { .. },
            ) => {}
            Err(error) => return Err(error),
        }
        region.inner.clear();
        for (index, step) in members.iter().enumerate() {
            region.run(step)?;
            region.inner.retain(|slot, _| last_uses.get(slot) != Some(&index));
        }
        let values = results.iter().map(|slot| region.inner.remove(slot)).collect::<Option<_>>();
        values.ok_or_else(|| inputs.call.internal("a fused value was not computed"))
    });
    Step { op: "Fused", label, operator, sources, captures: 0, targets: targets.to_vec() }
}

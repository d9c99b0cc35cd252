//! A graph that is ready to run, and the loop that runs it.

use std::cell::Cell;

use super::errors::within;
use super::inputs::Inputs;
use super::ledger::Ledger;
use super::operators::Operator;
use super::{Value, wide};
use crate::gpu::Call;
use crate::{Gpu, Result};

/// A place for one value during one run of a graph. The graph's inputs come first.
pub(super) type Slot = usize;

/// Where a step finds one of its inputs.
#[derive(Clone)]
pub(super) enum Source {
    /// An optional input that is left out.
    Absent,
    Constant(Value),
    Slot(Slot),
}

impl Source {
    pub fn slot(&self) -> Option<Slot> {
        if let Self::Slot(slot) = self { Some(*slot) } else { None }
    }

    pub fn constant(&self) -> Option<&Value> {
        if let Self::Constant(value) = self { Some(value) } else { None }
    }

    fn value<'a>(&'a self, slots: &'a [Option<Value>]) -> Option<&'a Value> {
        self.constant().or_else(|| slots[self.slot()?].as_ref())
    }
}

/// One node, or several that were fused.
#[derive(Clone)]
pub(super) struct Step {
    pub op: &'static str,
    /// How errors name it.
    pub label: String,
    pub operator: Operator,
    /// The node's own inputs, and then the outer values that its subgraphs read.
    pub sources: Vec<Source>,
    pub captures: usize,
    pub targets: Vec<Slot>,
}

impl Step {
    pub fn reads(&self) -> impl Iterator<Item = Slot> {
        self.sources.iter().filter_map(Source::slot)
    }

    /// Whether it changes nothing but the shape of its first input.
    pub fn is_reshape(&self) -> bool {
        ["Reshape", "Flatten", "Squeeze", "Unsqueeze"].contains(&self.op)
    }

    /// At least one value for each target.
    pub fn evaluate(&self, run: &Run<'_>, slots: &[Option<Value>]) -> Result<Vec<Value>> {
        let values: Vec<_> = self.sources.iter().map(|source| source.value(slots)).collect();
        self.apply(run, &values)
    }

    /// The same, from a value for each source.
    pub fn apply(&self, run: &Run<'_>, values: &[Option<&Value>]) -> Result<Vec<Value>> {
        let (own, captured) = values.split_at(values.len() - self.captures);
        let call = Call::new(self.op, run.gpu);
        let results = wide::run(&self.operator, &Inputs { call, run, own, captured });
        let charged = |results: Vec<Value>| {
            results
                .iter()
                .try_for_each(|value| value.charge_to(call, &run.ledger))
                .map(|()| results)
        };
        match results.and_then(charged) {
            Ok(results) if results.len() >= self.targets.len() => Ok(results),
            Ok(results) => Err(call.bad_argument(format!(
                "{}: it names {} outputs, but has {}",
                self.label,
                self.targets.len(),
                results.len()
            ))),
            Err(error) => Err(within(&self.label, error)),
        }
    }
}

/// The rounds that all the loops of one run may make together.
pub(super) const MAX_ROUNDS: usize = 100_000;

/// What one run of a model shares with all its subgraphs.
pub(super) struct Run<'a> {
    pub gpu: &'a Gpu,
    /// The rounds that all loops have made so far.
    pub rounds: Cell<usize>,
    /// What the model's constants and this run's values take on the host.
    pub ledger: Ledger,
    /// Whether integers that might pass 32 bits are computed on the host.
    pub is_exact: bool,
    /// Whether the device has computed integers that might pass 32 bits.
    pub may_overflow: Cell<bool>,
}

impl<'a> Run<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self::with_ledger(gpu, Ledger::default())
    }

    /// A run whose host memory starts at the total of `ledger`.
    pub fn with_ledger(gpu: &'a Gpu, ledger: Ledger) -> Self {
        Self { gpu, rounds: Cell::new(0), ledger, is_exact: false, may_overflow: Cell::new(false) }
    }

    /// Adds `rounds` to the run's count, and fails past the limit.
    pub fn count_rounds(&self, call: Call<'_>, rounds: usize) -> Result<()> {
        self.rounds.set(self.rounds.get().saturating_add(rounds));
        match self.rounds.get() > MAX_ROUNDS {
            true => Err(call.too_large(format!(
                "the loops of this run are past the limit of {MAX_ROUNDS} rounds"
            ))),
            false => Ok(()),
        }
    }
}

pub(super) struct Graph {
    slots: usize,
    /// Each step, with the slots that nothing reads after it.
    pub steps: Vec<(Step, Vec<Slot>)>,
    outputs: Vec<Source>,
}

impl Graph {
    pub fn new(slots: usize, steps: Vec<Step>, outputs: Vec<Source>) -> Self {
        let mut needed = vec![false; slots];
        outputs.iter().filter_map(Source::slot).for_each(|slot| needed[slot] = true);
        let with_last_uses = |step: Step| {
            let touched = step.reads().chain(step.targets.iter().copied());
            let last =
                touched.filter(|&slot| !std::mem::replace(&mut needed[slot], true)).collect();
            (step, last)
        };
        let mut steps: Vec<_> = steps.into_iter().rev().map(with_last_uses).collect();
        steps.reverse();
        Self { slots, steps, outputs }
    }

    /// `arguments` are the graph's inputs, and then the outer values that its node captures.
    pub fn run(&self, run: &Run<'_>, arguments: Vec<Value>) -> Result<Vec<Value>> {
        let mut slots = self.slots_for(arguments);
        for step in 0..self.steps.len() {
            self.advance(run, step, &mut slots)?;
        }
        self.outputs(run, &slots)
    }

    pub fn slots_for(&self, arguments: Vec<Value>) -> Vec<Option<Value>> {
        let mut slots: Vec<_> = arguments.into_iter().map(Some).collect();
        slots.resize(self.slots, None);
        slots
    }

    /// Runs step number `index`.
    pub fn advance(&self, run: &Run<'_>, index: usize, slots: &mut [Option<Value>]) -> Result<()> {
        let (step, last_uses) = &self.steps[index];
        for (&target, value) in step.targets.iter().zip(step.evaluate(run, slots)?) {
            slots[target] = Some(value);
        }
        last_uses.iter().for_each(|&slot| slots[slot] = None);
        Ok(())
    }

    pub fn outputs(&self, run: &Run<'_>, slots: &[Option<Value>]) -> Result<Vec<Value>> {
        let outputs = self.outputs.iter().map(|output| output.value(slots).cloned());
        let lost = || Call::new("Model::run", run.gpu).internal("an output was not computed");
        outputs.collect::<Option<_>>().ok_or_else(lost)
    }
}

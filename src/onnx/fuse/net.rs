//! A graph as patterns walk and rewrite it.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Draft;
use super::region::{Region, fused};
use crate::Result;
use crate::gpu::Call;
use crate::onnx::Value;
use crate::onnx::graph::{Slot, Source, Step};
use crate::onnx::operators::Role;

/// A step's index. Indices are in running order, and do not change while a pattern runs.
pub(super) type At = usize;

pub(super) struct Net<'a> {
    pub call: Call<'a>,
    steps: Vec<Option<Step>>,
    slots: Vec<Links>,
    outputs: Vec<Source>,
}

#[derive(Clone, Default)]
struct Links {
    producer: Option<At>,
    /// Each with the number of its input.
    readers: BTreeSet<(At, usize)>,
    is_output: bool,
    is_from_shapes: bool,
}

impl<'a> Net<'a> {
    pub fn new(call: Call<'a>, Draft { steps, slots, outputs }: Draft) -> Self {
        let mut slots = vec![Links::default(); slots];
        outputs.iter().filter_map(Source::slot).for_each(|slot| slots[slot].is_output = true);
        let mut net = Self { call, steps: vec![None; steps.len()], slots, outputs };
        steps.into_iter().enumerate().for_each(|(at, step)| net.replace(at, step));
        net
    }

    pub fn finish(self) -> Draft {
        let steps = self.steps.into_iter().flatten().collect();
        Draft { steps, slots: self.slots.len(), outputs: self.outputs }
    }

    pub fn places(&self) -> Range<At> {
        0..self.steps.len()
    }

    pub fn is_live(&self, at: At) -> bool {
        self.steps[at].is_some()
    }

    pub fn step(&self, at: At) -> &Step {
        self.steps[at].as_ref().expect("the links name only live steps")
    }

    /// The step that makes `source`. Constants and the graph's inputs have none.
    pub fn producer(&self, source: &Source) -> Option<At> {
        self.slots[source.slot()?].producer
    }

    /// The step that makes `source`, if it is an `op` node.
    pub fn made_by(&self, source: &Source, op: &str) -> Option<(At, &Step)> {
        self.producer(source).map(|at| (at, self.step(at))).filter(|(_, step)| step.op == op)
    }

    /// In running order. Each comes once for each time that it reads the slot.
    pub fn readers(&self, slot: Slot) -> impl ExactSizeIterator<Item = At> {
        self.slots[slot].readers.iter().map(|&(at, _)| at)
    }

    pub fn is_output(&self, slot: Slot) -> bool {
        self.slots[slot].is_output
    }

    /// Whether nothing but these steps needs the slot's value.
    pub fn is_only_for(&self, slot: Slot, steps: &[At]) -> bool {
        !self.is_output(slot) && self.readers(slot).all(|at| steps.contains(&at))
    }

    /// The only reader of the only result of the step at `at`, and the number of that input.
    /// `None` if the result is read twice, or is an output.
    pub fn follower(&self, at: At) -> Option<(At, usize)> {
        let [slot] = self.step(at).targets[..] else { return None };
        let Links { readers, is_output, .. } = &self.slots[slot];
        readers.first().copied().filter(|_| readers.len() == 1 && !is_output)
    }

    /// Whether it follows from constants and shapes alone, as do most values on the host.
    pub fn is_from_shapes(&self, source: &Source) -> bool {
        source.slot().is_none_or(|slot| self.slots[slot].is_from_shapes)
    }

    /// Puts `step` in the place of the step at `at`, and drops the steps that are no longer needed.
    pub fn replace(&mut self, at: At, step: Step) {
        let is_from_shapes = matches!(step.operator.role, Role::Shape(_))
            || step.sources.iter().all(|source| self.is_from_shapes(source));
        let mut unread = self.remove(at);
        for (input, slot) in numbered_reads(&step) {
            self.slots[slot].readers.insert((at, input));
        }
        for &slot in &step.targets {
            unread
                .extend(self.slots[slot].producer.map(|old| self.remove(old)).unwrap_or_default());
            (self.slots[slot].producer, self.slots[slot].is_from_shapes) =
                (Some(at), is_from_shapes);
        }
        self.steps[at] = Some(step);
        while let Some(slot) = unread.pop() {
            let is_needed = |&slot: &Slot| !self.is_only_for(slot, &[]);
            let producer = self.slots[slot].producer;
            if let Some(dead) = producer.filter(|&at| !self.step(at).targets.iter().any(is_needed))
            {
                unread.extend(self.remove(dead));
            }
        }
    }

    /// Gives the slots that the step read.
    fn remove(&mut self, at: At) -> Vec<Slot> {
        let Some(step) = self.steps[at].take() else { return Vec::new() };
        step.targets.iter().for_each(|&slot| self.slots[slot].producer = None);
        for (input, slot) in numbered_reads(&step) {
            self.slots[slot].readers.remove(&(at, input));
        }
        step.reads().collect()
    }

    /// Makes `targets` by one [`fused`] step, in the last member's place. A member also stays while
    /// some other step needs another value of it.
    ///
    /// Gives false, and changes nothing, if a value would then be needed before it is made.
    pub fn fuse(
        &mut self,
        members: &[At],
        targets: &[Slot],
        fast: impl Fn(&mut Region<'_>) -> Result<Option<Vec<Value>>> + Send + Sync + 'static,
    ) -> bool {
        let mut members = members.to_vec();
        members.sort_unstable();
        members.dedup();
        let Some(&last) = members.last() else { return false };
        let is_target = |slot: &Slot| targets.contains(slot);
        // From last to first, the members that another step or an output keeps in the graph.
        let mut gone = Vec::new();
        for &at in members.iter().rev() {
            let made = &self.step(at).targets;
            let outsiders = |slot| self.readers(slot).filter(|at| !gone.contains(at));
            let stays = made.iter().any(|slot| !is_target(slot) && !self.is_only_for(*slot, &gone));
            let is_early = |slot: &Slot| is_target(slot) && outsiders(*slot).any(|at| at < last);
            if made.iter().any(is_early) || stays && (at == last || made.iter().any(is_target)) {
                return false;
            }
            if !stays {
                gone.push(at);
            }
        }
        let members = members.iter().map(|&at| self.step(at).clone()).collect();
        self.replace(last, fused(members, targets, fast));
        true
    }
}

fn numbered_reads(step: &Step) -> impl Iterator<Item = (usize, Slot)> {
    step.sources.iter().enumerate().filter_map(|(input, source)| Some((input, source.slot()?)))
}

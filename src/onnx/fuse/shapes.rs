//! Computing `Shape` nodes from the operators' shape rules, ahead of the elements.
//!
//! A value whose shape is read would otherwise have to exist, and could not be fused away. With
//! fixed inputs the shapes come out as constants, and so does all that is computed from them.

use std::collections::HashMap;

use super::Draft;
use crate::gpu::Call;
use crate::onnx::graph::{Run, Slot, Source, Step};
use crate::onnx::operators::{Operator, Role, ShapeRule, shape_value, whole_shape};

/// The shapes of a growing graph's values.
#[derive(Default)]
pub(in crate::onnx) struct Shapes {
    /// Where the shape of each slot's value is found, as a list of sizes.
    lists: HashMap<Slot, Source>,
    /// The number of the step that makes each slot.
    producers: HashMap<Slot, usize>,
    /// How many steps `producers` covers.
    seen: usize,
    /// The steps that compute shapes, each with the number of the step that it goes before.
    added: Vec<(usize, Step)>,
}

impl Shapes {
    /// For an input that is checked to have this shape in every run.
    pub fn fix(&mut self, slot: Slot, shape: &[usize]) {
        self.lists.insert(slot, Source::Constant(shape_value(shape)));
    }

    /// Makes a `Shape` step, which is to come next in `draft`, read a list of sizes.
    pub fn bypass(&mut self, call: Call<'_>, draft: &mut Draft, step: &mut Step) {
        let (Role::Shape(part), &[Source::Slot(slot)]) = (&step.operator.role, &step.sources[..])
        else {
            return;
        };
        for (number, step) in draft.steps.iter().enumerate().skip(self.seen) {
            self.producers.extend(step.targets.iter().map(|&slot| (slot, number)));
        }
        self.seen = draft.steps.len();
        // A model may be too deep for recursion.
        let mut pending = vec![slot];
        while let Some(&slot) = pending.last() {
            match self.lists.contains_key(&slot) {
                true => drop(pending.pop()),
                false => pending.extend(self.derive(call, draft, slot, &step.label)),
            }
        }
        (step.operator, step.sources) = (part.of_list(), vec![self.lists[&slot].clone()]);
    }

    /// Finds the shape of `slot`, or gives the slots whose shapes must be found first.
    fn derive(&mut self, call: Call<'_>, draft: &mut Draft, slot: Slot, label: &str) -> Vec<Slot> {
        let number = self.producers.get(&slot).copied();
        let producer = number.map(|number| &draft.steps[number]);
        let rule = producer.and_then(|step| step.operator.shape.clone());
        let (place, mut step) = match (number, producer, rule) {
            (Some(number), Some(producer), Some(rule)) => {
                let data = producer.sources.iter().take(rule.data).filter_map(Source::slot);
                let missing: Vec<_> = data.filter(|slot| !self.lists.contains_key(slot)).collect();
                if !missing.is_empty() {
                    return missing;
                }
                let mut sources = producer.sources.clone();
                for source in sources.iter_mut().take(rule.data) {
                    *source = match &*source {
                        Source::Absent => Source::Absent,
                        Source::Constant(value) => Source::Constant(shape_value(value.shape())),
                        Source::Slot(input) => self.lists[input].clone(),
                    };
                }
                (
                    number,
                    Step { op: "Shape", operator: on_lists(rule), sources, ..producer.clone() },
                )
            }
            _ => {
                let (sources, targets) = (vec![Source::Slot(slot)], vec![slot]);
                let (label, operator) = (label.into(), whole_shape());
                let step = Step { op: "Shape", label, operator, sources, captures: 0, targets };
                (number.map_or(0, |number| number + 1), step)
            }
        };
        // Shapes that do not fit are the run's to report.
        let is_constant = step.reads().next().is_none();
        match is_constant.then(|| step.evaluate(&Run::new(call.gpu), &[])) {
            Some(Ok(lists)) => {
                let lists = lists.into_iter().map(Source::Constant);
                self.lists.extend(step.targets.iter().copied().zip(lists));
            }
            _ => {
                for target in &mut step.targets {
                    let list = draft.new_slot();
                    self.lists.insert(std::mem::replace(target, list), Source::Slot(list));
                }
                self.added.push((place, step));
            }
        }
        Vec::new()
    }

    /// Puts the steps that compute shapes in their places, which keep no value alive for longer.
    pub fn insert_into(mut self, draft: &mut Draft) {
        self.added.extend(draft.steps.drain(..).enumerate());
        self.added.sort_by_key(|&(place, _)| place);
        draft.steps.extend(self.added.into_iter().map(|(_, step)| step));
    }
}

/// An operator from the shapes of the data to the shapes of the results, each as a list of sizes.
fn on_lists(rule: ShapeRule) -> Operator {
    Operator::multiple(usize::MAX, move |inputs| {
        let data = 0..rule.data.min(inputs.own.len());
        let shapes = data.map(|index| inputs.sizes(index)).collect::<crate::Result<Vec<_>>>()?;
        let shapes = rule.apply(inputs, &shapes.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
        let list = |shape: &Vec<_>| inputs.call.element_count(shape).map(|_| shape_value(shape));
        shapes.iter().map(list).collect()
    })
}

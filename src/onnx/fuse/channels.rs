//! The channels of images, as far as constant weights decide them.
//!
//! What is said of a value holds in every run that computes it, whatever the inputs' sizes.

use std::ops::Range;

use super::net::Net;
use super::{chain, views};
use crate::onnx::graph::{Run, Slot, Source, Step};
use crate::onnx::inputs::Inputs;
use crate::onnx::operators::{Convolution, Role};
use crate::onnx::view::Move;
use crate::ops::index::AxisSlice;
use crate::tensor::MAX_ELEMENTS;

/// The operators whose first result has the rank and the channels of their first input.
const KEEPING: &[&str] = &[
    "AveragePool",
    "BatchNormalization",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "GroupNormalization",
    "InstanceNormalization",
    "MaxPool",
];

/// For each slot that is known to hold four dimensions, its size along the second.
pub(super) struct Channels(Vec<Option<usize>>);

/// Whether a `Concat` of images joins their channels.
pub(super) fn joins_channels(step: &Step) -> bool {
    matches!(step.operator.role, Role::Concat { axis: 1 | -3 })
}

/// Shows `read` the inputs of `step`, if all but the first are constants.
fn with_constants<T>(
    net: &Net<'_>,
    step: &Step,
    read: impl FnOnce(&Inputs<'_>) -> crate::Result<T>,
) -> Option<T> {
    let own: Vec<_> = step.sources.iter().map(Source::constant).collect();
    let inputs = Inputs { call: net.call, run: &Run::new(net.call.gpu), own: &own, captured: &[] };
    step.sources[1..].iter().all(|source| source.slot().is_none()).then(|| read(&inputs).ok())?
}

impl Channels {
    pub fn of(net: &Net<'_>, slots: usize) -> Self {
        let mut channels = Self(vec![None; slots]);
        for step in net.places().map(|at| net.step(at)) {
            if let Some(&target) = step.targets.first() {
                let count = channels.made_by(net, step);
                channels.0[target] = count.filter(|count| (1..=MAX_ELEMENTS).contains(count));
            }
        }
        channels
    }

    pub fn get(&self, source: &Source) -> Option<usize> {
        match source {
            Source::Slot(slot) => self.0[*slot],
            _ => source.constant().filter(|value| value.rank() == 4).map(|value| value.shape()[1]),
        }
    }

    /// The channels of a result that has `least` of them before `sources` are broadcast with it.
    fn broadcast(&self, least: usize, sources: &[Source]) -> Option<usize> {
        sources.iter().try_fold(least, |count, source| {
            let own = match source.constant().map(|value| value.shape()) {
                Some([] | [_] | [_, _]) => 1,
                Some(&[own, _, _]) => own,
                _ => self.get(source)?,
            };
            Some(if count == 1 { own } else { count })
        })
    }

    fn made_by(&self, net: &Net<'_>, step: &Step) -> Option<usize> {
        if let Some((_, operands)) = chain::operands(step) {
            let has_image = operands.iter().any(|operand| self.get(operand).is_some());
            return self.broadcast(1, operands).filter(|_| has_image);
        }
        if let Role::Conv(layer) = &step.operator.role {
            let weight = step.sources[1].constant().filter(|weight| weight.rank() == 4)?;
            return match step.sources.get(Convolution::RESIDUAL..=Convolution::RESIDUAL) {
                None | Some([Source::Absent]) => Some(layer.filters(weight.shape())),
                Some(residual) => self.broadcast(layer.filters(weight.shape()), residual),
            };
        }
        let first = self.get(step.sources.first()?)?;
        match step.op {
            "Concat" if joins_channels(step) => (step.sources.iter())
                .try_fold(0usize, |sum, source| sum.checked_add(self.get(source)?)),
            // Each scale works on its own axis, but sizes may be fitted to one another.
            "Resize" if matches!(step.sources.get(3), None | Some(Source::Absent)) => {
                let rule = step.operator.shape.as_ref()?;
                let shape = |inputs: &Inputs<'_>| rule.apply(inputs, &[&[1, first, 1, 1]]);
                Some(with_constants(net, step, shape)?[0][1])
            }
            op if KEEPING.contains(&op) => Some(first),
            _ => self.sliced(net, step).map(|(_, range)| range.len()),
        }
    }

    /// If `step` takes a range of channels and all of every other axis: of which slot, and which.
    pub fn sliced(&self, net: &Net<'_>, step: &Step) -> Option<(Slot, Range<usize>)> {
        let (view, source) = (views::slicing(step)?, &step.sources[0]);
        // A slice that covers an axis of the greatest length covers any shorter one.
        let longest = [MAX_ELEMENTS, self.get(source)?, MAX_ELEMENTS, MAX_ELEMENTS];
        let moves = with_constants(net, step, |inputs| view(inputs, &longest))?;
        let [Move::Slice(slices)] = &moves[..] else { return None };
        let (all, AxisSlice { start, len, .. }) = (AxisSlice::all(&longest), slices[1]);
        let is_range = [0, 2, 3].into_iter().all(|axis| slices[axis] == all[axis]);
        is_range.then_some((source.slot()?, start..start + len))
    }
}

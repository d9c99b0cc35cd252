//! The operands of a product or of attention, which are read through strides and not copied.
//!
//! That covers the `Transpose`, `Reshape`, `Expand`, `Split`, `Slice` with steps of 1 and `Gather` of
//! one index before them. So heads are split and merged with no copy. A reshape that no strides can
//! express, such as the repeat of grouped keys and values, is copied.

use std::collections::{BTreeSet, HashMap};

use super::lazy::Lazy;
use super::net::{At, Net};
use super::region::Region;
use crate::Result;
use crate::onnx::graph::{Slot, Source, Step};
use crate::onnx::operators::Role;
use crate::onnx::view::Move;
use crate::onnx::{ElementType, Value};

/// The most steps that one of these patterns takes in, which bounds the time of a load.
pub(super) const MOST_MEMBERS: usize = 64;

/// Whether it may be one float that the host knows: a constant, or a function of shapes.
pub(super) fn is_number(net: &Net<'_>, source: &Source) -> bool {
    source.constant().map_or(net.is_from_shapes(source), |value| value.lone_float().is_some())
}

/// A `Mul` or a `Div` by one [number](is_number).
#[derive(Clone)]
pub(super) struct Scaling {
    /// The input that is scaled.
    input: usize,
    number: Source,
    divides: bool,
}

impl Scaling {
    pub fn of(net: &Net<'_>, step: &Step) -> Option<Self> {
        let input = match (step.op, &step.sources[..]) {
            ("Mul" | "Div", [_, b]) if is_number(net, b) => 0,
            ("Mul", [a, _]) if is_number(net, a) => 1,
            _ => return None,
        };
        Some(Self { input, number: step.sources[1 - input].clone(), divides: step.op == "Div" })
    }

    /// The same, if it scales this `input`.
    pub fn of_input(net: &Net<'_>, step: &Step, input: usize) -> Option<Self> {
        Self::of(net, step).filter(|scaling| scaling.input == input)
    }

    fn factor_of(&self, number: f32) -> Option<f32> {
        Some(if self.divides { number.recip() } else { number }).filter(|own| own.is_normal())
    }

    /// The factor, if it is the same in every run.
    pub fn constant(&self) -> Option<f32> {
        self.factor_of(self.number.constant()?.lone_float()?)
    }

    /// The factor, if scaling keeps the type and the rank of its input.
    pub fn factor(
        &self,
        operands: &Operands<'_, '_>,
        element: ElementType,
        rank: usize,
    ) -> Option<f32> {
        self.factor_of(operands.number(&self.number, element, rank)?)
    }
}

/// Whether attention may apply this factor at another point than the model does. Since it is at
/// most 1 and goes into the queries, no sum overflows that would not have.
pub(super) fn may_move(factor: f32) -> bool {
    (1e-6..=1.0).contains(&factor.abs())
}

/// The steps that lead to a kernel's operands and to nothing else, in running order.
pub(super) struct OperandPaths(Vec<(Step, Option<Scaling>)>);

impl OperandPaths {
    /// Adds to `members` the views before `operands`, and with `scales` the scalings among them.
    pub fn to<'a>(
        net: &Net<'_>,
        members: &mut Vec<At>,
        operands: impl IntoIterator<Item = &'a Source>,
        scales: bool,
    ) -> Self {
        let mut pending: BTreeSet<_> =
            operands.into_iter().filter_map(|own| net.producer(own)).collect();
        let mut steps = Vec::new();
        // From the last back, so that a step's readers have been decided.
        while let Some(at) = pending.pop_last().filter(|_| members.len() < MOST_MEMBERS) {
            let step = net.step(at);
            let is_own = |&slot: &Slot| net.is_only_for(slot, members);
            let scaling = Scaling::of(net, step).filter(|_| scales);
            let is_view = matches!(step.operator.role, Role::View(_));
            if (is_view || scaling.is_some()) && step.targets.iter().all(is_own) {
                pending.extend(
                    net.producer(&step.sources[scaling.as_ref().map_or(0, |own| own.input)]),
                );
                members.push(at);
                steps.push((step.clone(), scaling));
            }
        }
        steps.reverse();
        Self(steps)
    }

    /// Follows the steps. One that strides cannot express is run.
    pub fn follow<'a, 'b>(&self, region: &'a mut Region<'b>) -> Result<Operands<'a, 'b>> {
        let mut operands = Operands { region, deferred: HashMap::new() };
        for (step, scaling) in &self.0 {
            match operands.look_through(step, scaling.as_ref())? {
                Some(seen) => operands.deferred.extend(step.targets.iter().copied().zip(seen)),
                None => operands.run(step)?,
            }
        }
        Ok(operands)
    }
}

/// A region in one run, with the values that have been seen through strides and not made.
pub(super) struct Operands<'a, 'b> {
    pub region: &'a mut Region<'b>,
    deferred: HashMap<Slot, Lazy>,
}

impl Operands<'_, '_> {
    /// An operand whose scale has yet to be applied.
    pub fn scaled(&self, source: &Source) -> Result<Lazy> {
        let call = self.region.call;
        match (source.slot().and_then(|slot| self.deferred.get(&slot)), self.region.get(source)) {
            (Some(operand), _) => Ok(operand.clone()),
            (_, Some(value)) => Lazy::of(call, value),
            _ => Err(call.bad_argument("an input is missing")),
        }
    }

    /// An operand with its scale applied.
    pub fn get(&self, source: &Source) -> Result<Lazy> {
        match self.scaled(source)? {
            operand if operand.scale == 1.0 => Ok(operand),
            operand => Lazy::of(self.region.call, &operand.to_value(self.region.call)?),
        }
    }

    /// One float on the host, which changes neither the type nor the rank of what it meets.
    pub fn number(&self, source: &Source, element: ElementType, rank: usize) -> Option<f32> {
        let value = self.region.get(source)?;
        (value.element_type() == element && value.rank() <= rank).then(|| value.lone_float())?
    }

    /// Runs one member, after making its inputs.
    pub fn run(&mut self, step: &Step) -> Result<()> {
        for slot in step.reads() {
            if let Some(operand) = self.deferred.remove(&slot) {
                self.region.set(slot, operand.to_value(self.region.call)?);
            }
        }
        self.region.run(step)
    }

    /// Gives the kernel's `result` to the slot `made`, and runs the members that it left out.
    pub fn finish<'a>(
        mut self,
        mut made: Slot,
        result: Value,
        rest: impl IntoIterator<Item = &'a Step>,
    ) -> Result<Option<Vec<Value>>> {
        self.region.set(made, result);
        for step in rest {
            self.run(step)?;
            made = step.targets[0];
        }
        Ok(self.region.get(&Source::Slot(made)).map(|value| vec![value.clone()]))
    }

    /// The moves of a view `step`, whose data has `shape`. `None` if it is no view, or if one of its
    /// other inputs has not been made.
    pub fn moves(&self, step: &Step, shape: &[usize]) -> Result<Option<Vec<Move>>> {
        let is_made = |slot| self.region.get(&Source::Slot(slot)).is_some();
        match &step.operator.role {
            Role::View(view) if step.sources[1..].iter().filter_map(Source::slot).all(is_made) => {
                self.region.with_inputs(step, |inputs| view(inputs, shape)).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn look_through(&self, step: &Step, scaling: Option<&Scaling>) -> Result<Option<Vec<Lazy>>> {
        let source = &step.sources[scaling.map_or(0, |own| own.input)];
        // Integers may not fit the device.
        let is_integer = |element: ElementType| !element.is_float() && element != ElementType::Bool;
        if self.region.get(source).is_some_and(|value| is_integer(value.element_type())) {
            return Ok(None);
        }
        let input = self.scaled(source)?;
        if let Some(scaling) = scaling {
            let factor = scaling.factor(self, input.element, input.shape().len());
            let scale = factor.filter(|&factor| may_move(factor)).map(|by| by * input.scale);
            return Ok(scale
                .filter(|&own| may_move(own))
                .map(|scale| vec![input.with_scale(scale)]));
        }
        let moves = self.moves(step, input.shape())?;
        let moves = moves.filter(|moves| !moves.iter().any(Move::has_steps));
        let moved = |how: &Move| input.moved(self.region.call, how);
        moves.map(|moves| moves.iter().map(moved).collect()).transpose()
    }
}

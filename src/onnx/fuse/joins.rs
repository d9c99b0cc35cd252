//! A `Concat` of channels whose parts are computed in place.
//!
//! This needs the channels of each part at load, so they must follow from constant weights. The
//! first part allocates the joined tensor. Each part is followed by a step that fills its channels,
//! and its other readers get a slice of the joined tensor. [`parts`](super::parts) then fuses these
//! steps into the kernels beside them, which leaves no copy.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::Draft;
use super::chain::{self, Chained};
use super::channels::{Channels, joins_channels};
use super::net::{At, Net};
use super::parts::is_planar;
use super::views::{Piece, is_view, origin};
use crate::Result;
use crate::gpu::Call;
use crate::onnx::graph::{Slot, Source, Step};
use crate::onnx::inputs::same_element_type;
use crate::onnx::operators::{Convolution, Operator, Role};
use crate::onnx::view::Move;
use crate::onnx::{ElementType, Value};
use crate::ops::elementwise::copy_into;
use crate::ops::part::Part;

/// Writes some channels of a joined tensor, and gives that tensor. Its step reads the tensor, unless
/// it is the first, and then a value for each range.
#[derive(Clone)]
pub(in crate::onnx) struct Fill {
    /// The slot of the finished tensor, which tells one join from another.
    pub(super) join: Slot,
    channels: usize,
    ranges: Vec<Range<usize>>,
}

impl Fill {
    fn step(self, concat: &Step, sources: Vec<Source>, target: Slot) -> Step {
        let role = Role::Fill(self.clone());
        let operator = Operator::single(move |inputs| {
            let piece = |index| Ok(Piece::Whole(inputs.value(index)?.clone()));
            let pieces = (1..inputs.own.len()).map(piece).collect::<Result<Vec<_>>>()?;
            self.run(inputs.call, inputs.optional(0).cloned(), &pieces)
        });
        step_for(concat, operator.with_role(role), sources, target)
    }

    /// The `joined` tensor, which is made if there is none, and the place in it of range number
    /// `index`, for a value of this type and shape.
    pub(super) fn place(
        &self,
        call: Call<'_>,
        joined: Option<Value>,
        index: usize,
        element: ElementType,
        shape: &[usize],
    ) -> Result<(Value, Part)> {
        let range = self.ranges[index].clone();
        let unplanned = || call.internal(format!("{shape:?} was to have {} channels", range.len()));
        let whole = match *shape {
            [images, own, rows, columns] if own == range.len() => {
                [images, self.channels, rows, columns]
            }
            _ => return Err(unplanned()),
        };
        let joined = match joined {
            Some(joined) => joined,
            None => Value::on_device(element, call.output(&whole, element.dtype())?),
        };
        same_element_type(call, [joined.element_type(), element])?;
        if joined.shape() != whole {
            return Err(call.bad_shape(format!(
                "{shape:?} and the joined {:?} may differ only in axis 1",
                joined.shape()
            )));
        }
        let part = Part::from(&joined.tensor(call)?).narrowed(1, range.clone());
        Ok((joined, part.ok_or_else(unplanned)?))
    }

    pub(super) fn run(
        &self,
        call: Call<'_>,
        mut joined: Option<Value>,
        pieces: &[Piece],
    ) -> Result<Value> {
        let mut parts = Vec::new();
        for (index, (piece, range)) in pieces.iter().zip(&self.ranges).enumerate() {
            joined = Some(self.place(call, joined, index, piece.element_type(), &piece.shape())?.0);
            parts.push((range.start, piece.part(call)?));
        }
        let joined = joined.ok_or_else(|| call.internal("a join has no parts"))?;
        copy_into(call, &joined.tensor(call)?, 1, &parts).map(|()| joined)
    }
}

/// A `Concat`'s inputs and their channels. Slices that come in order and make up a whole value are
/// given as that value.
fn parts_of(
    net: &Net<'_>,
    channels: &Channels,
    concat: &Step,
) -> Option<Vec<(Source, Range<usize>)>> {
    let (mut parts, mut end) = (Vec::new(), 0);
    // The value whose first channels the latest parts are, how many, and where those parts begin.
    let mut run: Option<(Slot, usize, usize)> = None;
    for source in &concat.sources {
        let slice = net.producer(source).and_then(|at| channels.sliced(net, net.step(at)));
        run = slice.and_then(|(whole, range)| match run {
            _ if range.start == 0 => Some((whole, range.end, parts.len())),
            Some((own, taken, first)) if (own, taken) == (whole, range.start) => {
                Some((whole, range.end, first))
            }
            _ => None,
        });
        let count = channels.get(source)?;
        end += count;
        match run.take_if(|run| Some(run.1) == channels.get(&Source::Slot(run.0))) {
            Some((whole, taken, first)) => {
                parts.truncate(first);
                parts.push((Source::Slot(whole), end - taken..end));
            }
            None => parts.push((source.clone(), end - count..end)),
        }
    }
    Some(parts)
}

/// Whether the step at `at` can read `slot` as a part of a larger tensor.
fn reads_parts(net: &Net<'_>, at: At, slot: Slot) -> bool {
    let step = net.step(at);
    let is_not_in = |sources: &[Source]| sources.iter().all(|own| own.slot() != Some(slot));
    match step.operator.role {
        Role::Concat { .. } => true,
        Role::Conv(_) => {
            is_planar(step)
                && is_not_in(&step.sources[1..step.sources.len().min(Convolution::RESIDUAL)])
        }
        _ if is_view(step) => is_not_in(&step.sources[1..]),
        _ => Chained::of(net, &[at]).is_some(),
    }
}

/// The inputs that must not lie in the tensor that the step at `at` writes, if it can write a part.
fn inputs_apart<'a>(net: &'a Net<'_>, at: At) -> Option<&'a [Source]> {
    match net.step(at) {
        step if is_planar(step) => Some(&step.sources[..1]),
        step => Chained::of(net, &[at]).and(chain::operands(step)).map(|(_, sources)| sources),
    }
}

pub(super) fn find(call: Call<'_>, draft: &mut Draft) -> Result<()> {
    let (steps, outputs) = (std::mem::take(&mut draft.steps), draft.outputs.clone());
    let net = Net::new(call, Draft { steps, slots: draft.slots, outputs });
    let channels = Channels::of(&net, draft.slots);
    // What takes the place of each step that changes, and the values that have been considered.
    let (mut rewritten, mut seen) = (HashMap::new(), HashSet::new());
    for (at, concat) in net.places().map(|at| (at, net.step(at))) {
        let &[join] = &concat.targets[..] else { continue };
        let total = channels.get(&Source::Slot(join)).filter(|_| joins_channels(concat));
        let Some(total) = total else { continue };
        let Some(mut parts) = parts_of(&net, &channels, concat) else { continue };
        parts.sort_by_key(|(source, _)| net.producer(source));

        let fill = |ranges| Fill { join, channels: total, ranges };
        let (mut joined, mut placed, mut copied) = (Source::Absent, HashSet::new(), Vec::new());
        for (source, range) in parts {
            let is_placed =
                |input| origin(&net, input).slot().is_some_and(|slot| placed.contains(&slot));
            let suits = |&(producer, slot): &(At, Slot)| {
                inputs_apart(&net, producer).is_some_and(|inputs| !inputs.iter().any(is_placed))
                    && !net.is_output(slot)
                    && seen.insert(slot)
                    && net.readers(slot).all(|at| reads_parts(&net, at, slot))
            };
            let Some((producer, slot)) = net.producer(&source).zip(source.slot()).filter(suits)
            else {
                copied.push((source, range));
                continue;
            };
            let (own, filled) = (draft.new_slot(), draft.new_slot());
            let sources = vec![joined, Source::Slot(own)];
            joined = Source::Slot(filled);
            let steps = [
                Step { targets: vec![own], ..net.step(producer).clone() },
                fill(vec![range.clone()]).step(concat, sources, filled),
                slice(concat, joined.clone(), range, slot),
            ];
            rewritten.insert(producer, steps.to_vec());
            placed.insert(slot);
        }
        if !placed.is_empty() {
            let (sources, ranges): (Vec<_>, _) = copied.into_iter().unzip();
            rewritten.insert(
                at,
                vec![fill(ranges).step(concat, [vec![joined], sources].concat(), join)],
            );
        }
    }
    let steps = net.finish().steps.into_iter().enumerate();
    draft.steps =
        steps.flat_map(|(at, step)| rewritten.remove(&at).unwrap_or(vec![step])).collect();
    Ok(())
}

/// The step that gives `target` from its channels of the `joined` tensor.
fn slice(concat: &Step, joined: Source, range: Range<usize>, target: Slot) -> Step {
    let operator =
        Operator::view(1, move |_, shape| Ok(vec![Move::narrow(shape, 1, range.clone())]));
    Step { op: "Slice", ..step_for(concat, operator, vec![joined], target) }
}

/// A step with the name of `concat`, whose many sources are not worth copying for each part.
fn step_for(concat: &Step, operator: Operator, sources: Vec<Source>, target: Slot) -> Step {
    let (op, label) = (concat.op, concat.label.clone());
    Step { op, label, operator, sources, captures: 0, targets: vec![target] }
}

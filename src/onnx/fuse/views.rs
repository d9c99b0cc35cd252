//! Slices and enlargements that a kernel reads in place, so that they are never copied.
//!
//! A chain or a `Concat` reads through a `Slice` or a `Split` with steps of 1, and through a nearest
//! `Resize` by powers of two. A 2-D convolution reads through a range of channels.

use super::Draft;
use super::net::{At, Net};
use super::region::Region;
use crate::Result;
use crate::gpu::Call;
use crate::onnx::element::Numbers;
use crate::onnx::graph::{Source, Step};
use crate::onnx::host::stay_on_host;
use crate::onnx::inputs::Inputs;
use crate::onnx::operators::{Operator, Role};
use crate::onnx::view::{Move, View};
use crate::onnx::{ElementType, Value};
use crate::ops::part::Part;

/// The most views that one input is read through.
const MOST_DEPTH: usize = 4;
/// Each output of a divided `Split` works out the sizes of all.
const MOST_OUTPUTS: usize = 16;

/// Gives each output of a `Split` a step of its own, which is dropped once nothing needs its copy.
pub(super) fn divide_splits(_: Call<'_>, draft: &mut Draft) -> Result<()> {
    let divided = |step: Step| match &step.operator.role {
        Role::View(view) if step.op == "Split" && step.targets.len() <= MOST_OUTPUTS => {
            let output = |(index, &target): (usize, _)| {
                let view = view.clone();
                let own = move |inputs: &Inputs<'_>, shape: &[usize]| {
                    Ok(view(inputs, shape)?.into_iter().skip(index).take(1).collect())
                };
                Step { operator: Operator::view(1, own), targets: vec![target], ..step.clone() }
            };
            step.targets.iter().enumerate().map(output).collect()
        }
        _ => vec![step],
    };
    draft.steps = draft.steps.drain(..).flat_map(divided).collect();
    Ok(())
}

/// The view of a step whose one result is a box of its input.
pub(super) fn slicing(step: &Step) -> Option<&View> {
    let Role::View(view) = &step.operator.role else { return None };
    let has_no_steps = match step.sources.get(4) {
        None | Some(Source::Absent) => true,
        Some(steps) => matches!(steps.constant().and_then(Value::host),
            Some(Numbers::Integers(steps)) if steps.iter().all(|&step| step == 1)),
    };
    (["Slice", "Split"].contains(&step.op) && step.targets.len() == 1 && has_no_steps)
        .then_some(view)
}

pub(super) fn is_view(step: &Step) -> bool {
    slicing(step).is_some() || matches!(step.operator.role, Role::Nearest(_))
}

/// The views that lead to `source`, from the last back.
pub(super) fn views_before<'a>(net: &'a Net<'a>, source: &'a Source) -> impl Iterator<Item = At> {
    let view = move |source| net.producer(source).filter(|&at| is_view(net.step(at)));
    std::iter::successors(view(source), move |&at| view(&net.step(at).sources[0])).take(MOST_DEPTH)
}

/// The value of which `source` is a view, or else itself.
pub(super) fn origin<'a>(net: &'a Net<'_>, source: &'a Source) -> &'a Source {
    views_before(net, source).last().map_or(source, |at| &net.step(at).sources[0])
}

/// An input of a kernel.
pub(super) enum Piece {
    Whole(Value),
    Part(ElementType, Part),
}

impl Piece {
    pub fn element_type(&self) -> ElementType {
        match self {
            Self::Whole(value) => value.element_type(),
            Self::Part(element, _) => *element,
        }
    }

    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Whole(value) => value.shape().to_vec(),
            Self::Part(_, part) => part.shape(),
        }
    }

    pub fn whole(&self) -> Option<&Value> {
        if let Self::Whole(value) = self { Some(value) } else { None }
    }

    pub fn part(&self, call: Call<'_>) -> Result<Part> {
        match self {
            Self::Whole(value) => Ok(Part::from(&value.tensor(call)?)),
            Self::Part(_, part) => Ok(part.clone()),
        }
    }

    pub fn into_value(self, call: Call<'_>) -> Result<Value> {
        match self {
            Self::Whole(value) => Ok(value),
            Self::Part(element, part) => Ok(Value::on_device(element, part.to_tensor(call)?)),
        }
    }

    /// Whether a view of it is better taken on the host. Integers may not even fit the device.
    fn belongs_on_host(&self) -> bool {
        self.whole().filter(|value| value.host().is_some()).is_some_and(|value| {
            !value.element_type().is_float() || stay_on_host(&[value], value.shape())
        })
    }
}

/// The views among the members of a fused step.
pub(super) struct Views(pub Vec<Step>);

impl Views {
    /// The value of `source`, left where it lies as far as the views before it allow.
    pub fn read(&self, region: &mut Region<'_>, source: &Source) -> Result<Piece> {
        let call = region.call;
        if let Some(value) = region.get(source) {
            return Ok(Piece::Whole(value.clone()));
        }
        let step = self.0.iter().find(|step| Some(step.targets[0]) == source.slot());
        let step = step.ok_or_else(|| call.internal("a fused input was not computed"))?;
        let inner = self.read(region, &step.sources[0])?;
        if !inner.belongs_on_host()
            && let Some(part) =
                region.with_inputs(step, |own| look(step, own, inner.part(call)?))?
        {
            return Ok(Piece::Part(inner.element_type(), part));
        }
        if let (Piece::Part(..), Some(slot)) = (&inner, step.sources[0].slot()) {
            region.set(slot, inner.into_value(call)?);
        }
        region.run(step)?;
        self.read(region, source)
    }
}

/// What the view `step` makes of `part`, if that is a part too.
fn look(step: &Step, inputs: &Inputs<'_>, part: Part) -> Result<Option<Part>> {
    Ok(match &step.operator.role {
        Role::View(view) => match &view(inputs, &part.shape())?[..] {
            [Move::Slice(slices)] if slices.iter().all(|slice| slice.step == 1) => {
                let ranges = slices.iter().map(|slice| slice.start..slice.start + slice.len);
                ranges.enumerate().try_fold(part, |part, (axis, range)| part.narrowed(axis, range))
            }
            _ => None,
        },
        Role::Nearest(resize) => resize.repeats(inputs, &part.shape())?.and_then(|repeats| {
            repeats.into_iter().try_fold(part, |part, (axis, times)| part.enlarged(axis, times))
        }),
        _ => None,
    })
}

//! Kernels that work on parts of tensors: a chain, a convolution or a join, with the views that it
//! reads through, and the channels of a joined tensor that it writes.

use super::Draft;
use super::chain::{self, Chained};
use super::concat::Concat;
use super::joins::Fill;
use super::net::{At, Net};
use super::region::Region;
use super::views::{Piece, Views, is_view, origin, slicing, views_before};
use crate::Result;
use crate::gpu::Call;
use crate::onnx::graph::{Source, Step};
use crate::onnx::inputs::same_element_type;
use crate::onnx::operators::{Convolution, Role};
use crate::onnx::{ElementType, Value};
use crate::ops::part::Part;

/// A longer join is left as it is, since fusing takes time in the square of its members.
const MOST_INPUTS: usize = 256;

/// What makes the result of a fused step from its inputs.
enum Work {
    Chain(Chained),
    Conv(Convolution),
    Concat(Concat),
    Fill(Fill),
    /// One copy for several views.
    Copy,
}

struct Fused {
    work: Work,
    /// The last of the steps that do the work.
    step: Step,
    inputs: Vec<Source>,
    views: Views,
    /// Where the result goes, if not into a tensor of its own, and the source of that tensor.
    place: Option<(Fill, Source)>,
}

/// Whether `step` is a convolution of two dimensions.
pub(super) fn is_planar(step: &Step) -> bool {
    matches!(step.operator.role, Role::Conv(_))
        && step.sources[1].constant().is_some_and(|weight| weight.rank() == 4)
}

/// It goes from the last step back, so that a chain starts at its end, and a view is met only if
/// some step still needs a copy of it.
pub(super) fn find(call: Call<'_>, draft: &mut Draft) -> Result<()> {
    let (steps, outputs) = (std::mem::take(&mut draft.steps), draft.outputs.clone());
    let mut net = Net::new(call, Draft { steps, slots: draft.slots, outputs });
    for at in net.places().rev() {
        if net.is_live(at)
            && let Some((members, fused)) = Fused::ending_at(&net, at)
        {
            net.fuse(&members, &net.step(at).targets.clone(), move |region| fused.run(region));
        }
    }
    *draft = net.finish();
    Ok(())
}

impl Fused {
    /// With its members, if there are several.
    fn ending_at(net: &Net<'_>, last: At) -> Option<(Vec<At>, Self)> {
        let end = net.step(last);
        let &[target] = &end.targets[..] else { return None };
        if net.is_from_shapes(&Source::Slot(target)) || end.sources.len() > MOST_INPUTS {
            return None;
        }
        let (mut at, mut place) = (last, None);
        if let (Role::Fill(fill), [joined, value]) = (&end.operator.role, &end.sources[..])
            && let Some(producer) = net.producer(value)
            && net.follower(producer).is_some()
            && (is_planar(net.step(producer)) || Chained::of(net, &[producer]).is_some())
        {
            (at, place) = (producer, Some((fill.clone(), joined.clone())));
        }
        let (step, mut members) = (net.step(at), vec![at]);
        let (work, inputs) = match &step.operator.role {
            Role::Conv(layer) if is_planar(step) => {
                let residual = step.sources.get(Convolution::RESIDUAL);
                let residual = residual.filter(|source| !matches!(source, Source::Absent));
                (
                    Work::Conv(layer.clone()),
                    step.sources[..1].iter().chain(residual).cloned().collect(),
                )
            }
            &Role::Concat { axis } => {
                let (concat, inputs) = Concat::of(net, at, axis, &mut members);
                (Work::Concat(concat), inputs)
            }
            Role::Fill(fill) => (Work::Fill(fill.clone()), step.sources[1..].to_vec()),
            _ if is_view(step) => (Work::Copy, step.sources[..1].to_vec()),
            _ => {
                // No launch may read the tensor that it writes.
                let is_joined = |source: &Source| {
                    let producer =
                        net.producer(origin(net, source)).map(|at| &net.step(at).operator.role);
                    matches!((producer, &place), (Some(Role::Fill(a)), Some((b, _))) if a.join == b.join)
                };
                let chained;
                (members, chained) =
                    Chained::ending_at(net, at, |step| !step.sources.iter().any(is_joined))?;
                let inputs = chained.inputs.clone();
                (Work::Chain(chained), inputs)
            }
        };
        if inputs.iter().any(|input| matches!(input, Source::Absent)) {
            return None;
        }

        // An enlargement that does not suit the kernel is made here, so nothing else may need it.
        let may_enlarge = !matches!(work, Work::Conv(_) | Work::Copy);
        let is_read_through = |&(depth, view): &(usize, At)| {
            let target = net.step(view).targets[0];
            let is_own = net.is_only_for(target, &members);
            !net.is_from_shapes(&Source::Slot(target))
                && (slicing(net.step(view)).is_some() || (may_enlarge && depth == 0 && is_own))
        };
        let before = |input| views_before(net, input).enumerate().take_while(is_read_through);
        let mut views: Vec<_> = inputs.iter().flat_map(before).map(|(_, view)| view).collect();
        views.sort_unstable();
        views.dedup();
        members.extend(&views);
        members.extend((at != last).then_some(last));
        let is_skipped =
            |source: &Source| net.producer(source).is_some_and(|at| views.contains(&at));
        if members.len() == 1
            || members.iter().any(|&at| settings(net.step(at)).iter().any(is_skipped))
        {
            return None;
        }
        let (mut inputs, step) = (inputs, step.clone());
        if let Work::Copy = work {
            views.push(at);
            inputs = vec![Source::Slot(target)];
        }
        let views = Views(views.into_iter().map(|at| net.step(at).clone()).collect());
        Some((members, Self { work, step, inputs, views, place }))
    }

    fn run(&self, region: &mut Region<'_>) -> Result<Option<Vec<Value>>> {
        let read = |source| self.views.read(region, source);
        let mut pieces = self.inputs.iter().map(read).collect::<Result<Vec<_>>>()?;
        let (call, mut result) = (region.call, None);
        let mut place = |element: ElementType, shape: &[usize]| {
            let (value, part) = match &self.place {
                Some((fill, joined)) => {
                    fill.place(call, region.get(joined).cloned(), 0, element, shape)?
                }
                None => {
                    let tensor = call.output(shape, element.dtype())?;
                    (Value::on_device(element, tensor.clone()), Part::from(&tensor))
                }
            };
            result = Some(value);
            Ok(part)
        };
        let own = Call::new(self.step.op, call.gpu);
        let is_done = match &self.work {
            Work::Chain(chained) => match chained.result(call, &pieces)? {
                Some((element, shape)) => chained.write(call, &pieces, &place(element, &shape)?)?,
                None => false,
            },
            Work::Conv(layer) => {
                let element = same_element_type(call, pieces.iter().map(Piece::element_type))?;
                let parts =
                    pieces.iter().map(|piece| piece.part(call)).collect::<Result<Vec<_>>>()?;
                region.with_inputs(&self.step, |inputs| {
                    layer.run_on(inputs, &parts[0], parts.get(1), |shape| place(element, shape))
                })?
            }
            Work::Concat(concat) => concat.run(region, &self.step, &pieces, place)?,
            Work::Fill(fill) => {
                result =
                    Some(fill.run(own, region.get(&self.step.sources[0]).cloned(), &pieces)?);
                true
            }
            Work::Copy => {
                result = pieces.pop().map(|piece| piece.into_value(own)).transpose()?;
                true
            }
        };
        Ok(result.filter(|_| is_done).map(|value| vec![value]))
    }
}

/// The inputs that a member reads as they are, which must therefore have been made.
fn settings(step: &Step) -> &[Source] {
    match step.operator.role {
        Role::Conv(_) => &step.sources[1..step.sources.len().min(Convolution::RESIDUAL)],
        Role::Concat { .. } | Role::Fill(_) => &[],
        _ => &step.sources[chain::operands(step).map_or(1, |(_, own)| own.len())..],
    }
}

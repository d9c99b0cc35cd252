//! A `Concat` along any axis that runs the chains before it, so that each writes straight into the
//! result. Other parts are copied, four in a launch.

use super::chain::Chained;
use super::net::{At, Net};
use super::region::Region;
use super::views::Piece;
use crate::Result;
use crate::gpu::Call;
use crate::onnx::ElementType;
use crate::onnx::graph::{Source, Step};
use crate::onnx::host::stay_on_host;
use crate::onnx::inputs::same_element_type;
use crate::onnx::operators::joined_shape;
use crate::ops::elementwise::copy_into;
use crate::ops::part::Part;

pub(super) struct Concat {
    axis: i64,
    /// For each part, the chain that computes it. Any other is copied.
    chains: Vec<Option<Chained>>,
}

impl Concat {
    /// The one at `at`, with the inputs of its parts in order. Its chains' steps join `members`.
    pub fn of(net: &Net<'_>, at: At, axis: i64, members: &mut Vec<At>) -> (Self, Vec<Source>) {
        let (mut chains, mut inputs) = (Vec::new(), Vec::new());
        for source in &net.step(at).sources {
            let is_own =
                |&producer: &At| net.follower(producer).is_some() && !net.is_from_shapes(source);
            let last = net.producer(source).filter(is_own);
            let (steps, chain) = last.and_then(|at| Chained::ending_at(net, at, |_| true)).unzip();
            members.extend(steps.into_iter().flatten());
            inputs.extend(chain.as_ref().map_or(vec![source.clone()], |own| own.inputs.clone()));
            chains.push(chain);
        }
        (Self { axis, chains }, inputs)
    }

    /// Writes the result of `step` where `place` says for its type and shape. False if it belongs
    /// on the host, or if a chain cannot run.
    pub fn run(
        &self,
        region: &Region<'_>,
        step: &Step,
        mut inputs: &[Piece],
        place: impl FnOnce(ElementType, &[usize]) -> Result<Part>,
    ) -> Result<bool> {
        let call = Call::new(step.op, region.call.gpu);
        let values = inputs.iter().map(Piece::whole).collect::<Option<Vec<_>>>();
        let (mut parts, mut elements, mut shapes) = (Vec::new(), Vec::new(), Vec::new());
        for chain in &self.chains {
            let own;
            (own, inputs) = inputs.split_at(chain.as_ref().map_or(1, |chain| chain.inputs.len()));
            let form = match chain {
                Some(chain) => chain.result(call, own)?,
                None => Some((own[0].element_type(), own[0].shape())),
            };
            let Some((element, shape)) = form else { return Ok(false) };
            parts.push((chain, own));
            elements.push(element);
            shapes.push(shape);
        }
        let axis = region.with_inputs(step, |own| own.axis(self.axis, shapes[0].len()))?;
        let shape = joined_shape(call, &shapes, axis)?;
        if values.is_some_and(|values| stay_on_host(&values, &shape)) {
            return Ok(false);
        }
        let output = place(same_element_type(call, elements)?, &shape)?;
        let (mut copied, mut end) = (Vec::new(), 0);
        for ((chain, inputs), shape) in parts.into_iter().zip(&shapes) {
            let range = end..end + shape[axis];
            end = range.end;
            match (chain, output.clone().narrowed(axis, range.clone())) {
                (None, _) => copied.push((range.start, inputs[0].part(call)?)),
                (Some(chain), Some(part)) if chain.write(call, inputs, &part)? => {}
                _ => return Ok(false),
            }
        }
        copy_into(call, output.whole(), axis, &copied).map(|()| true)
    }
}

//! Elementwise steps of floats that lead to one value, as one kernel.
//!
//! A chain has up to 4 tensors as inputs, and up to 8 steps, or fewer of functions whose code is
//! long. Its result has the bits that the steps would give one by one. Comparisons, `Where`, `Cast`,
//! `Mod`, quantisation and rarer functions such as `Tan` and `Selu` end a chain.

use std::cmp::Reverse;

use super::net::{At, Net};
use super::views::Piece;
use crate::Result;
use crate::gpu::Call;
use crate::onnx::graph::{Source, Step};
use crate::onnx::host::stay_on_host;
use crate::onnx::{ElementType, Value};
use crate::ops::broadcast_shape;
use crate::ops::elementwise::chain::{Chain, ChainInput, Link, Term};
use crate::ops::part::Part;

/// A chain, and where its inputs come from.
#[derive(Default)]
pub(super) struct Chained {
    chain: Chain,
    pub inputs: Vec<Source>,
    /// The constants that are passed as scalars. They still affect the result's type and rank.
    numbers: Vec<Value>,
}

/// The sources that a step's function takes, if a chain may have that function.
pub(super) fn operands(step: &Step) -> Option<(Link, &[Source])> {
    let link = step.operator.link?;
    let sources = match link {
        Link::Binary(_) => &step.sources[..],
        Link::Unary(_) | Link::WithNumber(..) => &step.sources[..1],
    };
    (step.targets.len() == 1).then_some((link, sources))
}

impl Chained {
    /// The chain of these steps, which are in running order, if one kernel can hold them.
    pub fn of(net: &Net<'_>, members: &[At]) -> Option<Self> {
        let mut own = Self::default();
        for &at in members {
            // A `Sum` may have any number, and each would be sought among the others.
            let (link, sources) = operands(net.step(at)).filter(|(_, all)| all.len() <= 2)?;
            let term = |source: &Source| {
                let made = members.iter().position(|&member| Some(member) == net.producer(source));
                made.map(Term::Link).or_else(|| own.term_of(source))
            };
            let terms = sources.iter().map(term).collect::<Option<Vec<_>>>()?;
            own.chain.push(net.call, link, &terms)?;
        }
        Some(own)
    }

    fn term_of(&mut self, source: &Source) -> Option<Term> {
        match source {
            Source::Absent => return None,
            Source::Constant(value) if !value.element_type().is_float() => return None,
            Source::Constant(value) => {
                if let Some(number) = value.lone_float() {
                    self.numbers.push(value.clone());
                    return Some(number.into());
                }
            }
            Source::Slot(slot) => {
                let known = self.inputs.iter().position(|input| input.slot() == Some(*slot));
                if let Some(input) = known {
                    return Some(Term::Input(input));
                }
            }
        }
        self.inputs.push(source.clone());
        Some(Term::Input(self.inputs.len() - 1))
    }

    /// The longest chain that ends with the step at `last`, and its members. It takes only steps
    /// that `may_join`, and whose values nothing else needs.
    pub fn ending_at(
        net: &Net<'_>,
        last: At,
        may_join: impl Fn(&Step) -> bool,
    ) -> Option<(Vec<At>, Self)> {
        let mut best = (vec![last], Self::of(net, &[last])?);
        loop {
            let (members, chained) = &best;
            let is_inner = |input: &&Source| {
                input.slot().is_some_and(|slot| net.is_only_for(slot, members))
                    && !net.is_from_shapes(input)
            };
            let producers =
                chained.inputs.iter().filter(is_inner).filter_map(|own| net.producer(own));
            let mut producers: Vec<_> = producers.filter(|&at| may_join(net.step(at))).collect();
            producers.sort_by_key(|&at| Reverse(at));
            let longer = producers.into_iter().find_map(|producer| {
                let mut members = [members, &[producer][..]].concat();
                members.sort_unstable();
                Self::of(net, &members).map(|chained| (members, chained))
            });
            match longer {
                Some(longer) => best = longer,
                None => return Some(best),
            }
        }
    }

    /// The result's type and shape. `None` unless the `inputs` are floats of one type that belong on
    /// the device.
    pub fn result(
        &self,
        call: Call<'_>,
        inputs: &[Piece],
    ) -> Result<Option<(ElementType, Vec<usize>)>> {
        let Some(element) = inputs.first().map(Piece::element_type) else { return Ok(None) };
        let mut elements = (inputs.iter().map(Piece::element_type))
            .chain(self.numbers.iter().map(Value::element_type));
        if !element.is_float() || elements.any(|other| other != element) {
            return Ok(None);
        }
        let shapes: Vec<_> = inputs.iter().map(Piece::shape).collect();
        let shapes = shapes.iter().map(Vec::as_slice).chain(self.numbers.iter().map(Value::shape));
        let shape = broadcast_shape(call, &shapes.map(|own| ("", own)).collect::<Vec<_>>())?;
        let values = inputs.iter().map(Piece::whole).collect::<Option<Vec<_>>>();
        let is_for_host = values.is_some_and(|values| stay_on_host(&values, &shape));
        Ok((!is_for_host).then_some((element, shape)))
    }

    /// Writes the [`result`](Self::result) to `output`. False if their axes do not suit the kernel.
    pub fn write(&self, call: Call<'_>, inputs: &[Piece], output: &Part) -> Result<bool> {
        let input = |piece: &Piece| match piece.whole().and_then(Value::lone_float) {
            Some(number) => Ok(ChainInput::Number(number)),
            None => piece.part(call).map(ChainInput::Part),
        };
        self.chain.run(call, &inputs.iter().map(input).collect::<Result<Vec<_>>>()?, output)
    }
}

//! `Einsum`, as transposes, sums and matrix products, from left to right.

use std::collections::BTreeMap;

use super::arithmetic::MUL;
use super::prelude::*;
use super::reduce::reduce;
use crate::onnx::view::Move;
use crate::ops::index::AxisSlice;
use crate::ops::reduce::Reduce;
use crate::ops::{Epilogue, Strided};

pub(super) const OPERATORS: &[Entry] = &[("Einsum", 1..=MOST_INPUTS, einsum)];

const MOST_INPUTS: usize = 64;
/// How a term writes its ellipsis here.
const ELLIPSIS: u8 = b'.';

/// A letter. A number below any letter is an axis of the ellipsis, counted from its end.
type Label = u8;

/// A value with a label for each axis.
struct Labelled {
    value: Value,
    labels: Vec<Label>,
}

fn einsum(node: &mut Node) -> Result<Operator> {
    let equation = node.text("equation")?.ok_or_else(|| node.missing("equation"))?;
    let plain = equation.replace(' ', "");
    let (given, wanted) =
        plain.split_once("->").map_or((&*plain, None), |(given, wanted)| (given, Some(wanted)));
    let term = |text: &str| {
        let (before, after) = text.split_once("...").unwrap_or((text, ""));
        let is_plain = before.bytes().chain(after.bytes()).all(|own| own.is_ascii_alphabetic());
        is_plain.then(|| text.replace("...", ".").into_bytes())
    };
    let terms = given.split(',').map(term).collect::<Option<Vec<_>>>();
    let terms = terms.filter(|terms| terms.len() == node.inputs());
    let result = terms.as_ref().and_then(|terms| {
        let all = terms.concat();
        let Some(wanted) = wanted else {
            let is_lone = |letter: &u8| all.iter().filter(|&own| own == letter).count() == 1;
            return Some([ELLIPSIS].into_iter().chain((b'A'..=b'z').filter(is_lone)).collect());
        };
        let own = term(wanted)?;
        let is_sound = |(at, label): (usize, &u8)| {
            !own[..at].contains(label) && (*label == ELLIPSIS || all.contains(label))
        };
        own.iter().enumerate().all(is_sound).then_some(own)
    });
    let (terms, result) = terms.zip(result).ok_or_else(|| {
        invalid(format!("{equation:?} is no equation for {} inputs", node.inputs()))
    })?;
    Ok(Operator::single(move |inputs| run(inputs, &terms, &result)))
}

/// `term`, with so many `axes` for its ellipsis.
fn spelt_out(term: &[u8], axes: usize) -> Vec<Label> {
    let one =
        |&label: &u8| if label == ELLIPSIS { (0..axes as u8).rev().collect() } else { vec![label] };
    term.iter().flat_map(one).collect()
}

fn run(inputs: &Inputs<'_>, terms: &[Vec<u8>], result: &[u8]) -> Result<Value> {
    let (call, values) = (inputs.call, inputs.all()?);
    inputs.same_type(&values)?;
    let (mut sizes, mut operands, mut most_axes) = (BTreeMap::new(), Vec::new(), 0);
    for (term, value) in terms.iter().zip(values) {
        let axes = if term.contains(&ELLIPSIS) {
            (value.rank() + 1).saturating_sub(term.len())
        } else {
            0
        };
        let labels = spelt_out(term, axes);
        let agrees = |(&label, &size): (&Label, &usize)| {
            let known = sizes.entry(label).or_insert(size);
            *known = if *known == 1 { size } else { *known };
            [1, *known].contains(&size)
        };
        // Only between inputs does a size of 1 broadcast.
        let own = || labels.iter().zip(value.shape());
        let is_square = || own().all(|(a, size)| own().all(|(b, other)| a != b || size == other));
        if labels.len() != value.rank() || !is_square() || !own().all(agrees) {
            let term = String::from_utf8_lossy(term).replace('.', "...");
            return Err(call.bad_shape(format!(
                "{:?} does not fit the term {term:?} and the inputs before it",
                value.shape()
            )));
        }
        most_axes = most_axes.max(axes);
        operands.push(Labelled { value: value.clone(), labels });
    }
    let result = spelt_out(result, most_axes);
    let operands = operands.into_iter().map(|operand| operand.distinct(call, &sizes));
    let mut later = operands.rev().collect::<Result<Vec<_>>>()?;
    let mut so_far: Option<Labelled> = None;
    while let Some(next) = later.pop() {
        let kept: Vec<_> =
            later.iter().flat_map(|own| &own.labels).chain(&result).copied().collect();
        so_far = Some(match so_far {
            Some(earlier) => earlier.times(call, next, &kept)?,
            None => next.summed_to(call, &kept)?,
        });
    }
    so_far.ok_or_else(|| call.internal("there are no inputs"))?.ordered(call, &result)
}

impl Labelled {
    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn axes(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().filter_map(|&label| self.axis(label)).collect()
    }

    fn sizes(&self, labels: &[Label]) -> Vec<usize> {
        self.axes(labels).into_iter().map(|axis| self.value.shape()[axis]).collect()
    }

    fn labels_where(&self, is_chosen: impl Fn(&Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(is_chosen).collect()
    }

    /// With its axes in the order of `labels`, which has each once.
    fn ordered(&self, call: Call<'_>, labels: &[Label]) -> Result<Value> {
        match self.labels == labels {
            true => Ok(self.value.clone()),
            false => Move::Permute(self.axes(labels)).apply(call, &self.value),
        }
    }

    /// Without the axes that are broadcast to their `sizes`, and with the diagonal of any two that
    /// share a label.
    fn distinct(self, call: Call<'_>, sizes: &BTreeMap<Label, usize>) -> Result<Self> {
        let whole = self
            .labels
            .iter()
            .zip(self.value.shape())
            .filter(|(label, size)| sizes[label] == **size);
        let (mut labels, shape): (Vec<Label>, Vec<usize>) = whole.unzip();
        let mut value = self.value.reshaped(call, &shape)?;
        let twins = |labels: &[Label]| {
            (0..labels.len()).find_map(|second| {
                Some([labels[..second].iter().position(|&own| own == labels[second])?, second])
            })
        };
        while let Some(pair) = twins(&labels) {
            let order: Vec<_> =
                (0..labels.len()).filter(|axis| !pair.contains(axis)).chain(pair).collect();
            labels = order[..order.len() - 1].iter().map(|&axis| labels[axis]).collect();
            let (last, mut shape) =
                (labels.len() - 1, Vec::from_iter(labels.iter().map(|label| sizes[label])));
            let (len, mut slices) = (shape[last], AxisSlice::all(&shape));
            (shape[last], slices[last].step) = (len * len, len as i64 + 1);
            value = Move::Slice(slices)
                .apply(call, &Move::Permute(order).apply(call, &value)?.reshaped(call, &shape)?)?;
        }
        Ok(Self { value, labels })
    }

    /// Summed over the axes that are not `kept`.
    fn summed_to(self, call: Call<'_>, kept: &[Label]) -> Result<Self> {
        let (labels, summed) = (
            self.labels_where(|own| kept.contains(own)),
            self.labels_where(|own| !kept.contains(own)),
        );
        if summed.is_empty() {
            return Ok(self);
        }
        let sums = reduce(call, Reduce::Sum, &self.value, &self.axes(&summed))?;
        Ok(Self { value: sums.reshaped(call, &self.sizes(&labels))?, labels })
    }

    /// The product with `other`, summed over the axes that are not `kept`.
    fn times(self, call: Call<'_>, other: Self, kept: &[Label]) -> Result<Self> {
        let b = other.summed_to(call, &[kept, &self.labels].concat())?;
        let batch = self.labels_where(|own| b.labels.contains(own) && kept.contains(own));
        let terms = self.labels_where(|own| !kept.contains(own));
        let rows = self.labels_where(|own| !b.labels.contains(own));
        let columns = b.labels_where(|own| !self.labels.contains(own));
        let shape = [self.sizes(&batch), self.sizes(&rows), b.sizes(&columns)].concat();
        let [count, depth, height, width] =
            [self.sizes(&batch), self.sizes(&terms), self.sizes(&rows), b.sizes(&columns)]
                .map(|sizes| sizes.iter().product());
        let orders =
            [[&batch[..], &rows, &terms].concat(), [&batch[..], &terms, &columns].concat()];
        let product = if self.value.element_type().is_float() && !terms.is_empty() {
            let matrices = |own: &Self, order: &[Label], shape: [usize; 3]| {
                Strided::from(&own.value.tensor(call)?)
                    .permute(call, &own.axes(order))?
                    .reshape(call, &shape)
            };
            let left = matrices(&self, &orders[0], [count, height, depth])?;
            let right = matrices(&b, &orders[1], [count, depth, width])?;
            self.value.like(ops::product(call, &left, &right, Epilogue::default())?)
        } else {
            let left =
                self.ordered(call, &orders[0])?.reshaped(call, &[count, height, depth, 1])?;
            let right = b.ordered(call, &orders[1])?.reshaped(call, &[count, 1, depth, width])?;
            reduce(call, Reduce::Sum, &MUL.apply(call, &left, &right)?, &[2])?
        };
        Ok(Self { value: product.reshaped(call, &shape)?, labels: [batch, rows, columns].concat() })
    }
}

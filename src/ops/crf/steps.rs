//! The iterations of the mean field, and the way back through them.
//!
//! A step is `Z = U + Σ A F(Q)` over all filters, where `A` is minus the compatibility. Going back,
//! `G = Fᵀ(dZ)` gives both `dQ = Σ Aᵀ G` and `dA = G Qᵀ`. So only each step's `Q` is kept, and
//! nothing is recomputed.

use std::sync::Arc;

use super::field::Field;
use super::filter::{Onto, Weight};
use super::matrices::Factor::{Plain, Transposed};
use super::matrices::{OuterSums, Product, mix, negated};
use super::problem::Filters;
use super::value_check::{FINITE, ValueCheck};
use crate::gpu::Call;
use crate::{DType, Result, Tensor};

/// How labels act on each other through one filter.
#[derive(Clone, Debug)]
pub(super) enum Compatibility {
    /// Minus this times the identity.
    Potts(f64),
    Matrix(Tensor),
}

#[derive(Clone, Copy)]
enum Direction {
    Forward,
    Transposed,
}

impl Compatibility {
    fn matrix(&self) -> Option<&Tensor> {
        if let Self::Matrix(matrix) = self { Some(matrix) } else { None }
    }

    fn detached(&self) -> Self {
        self.matrix().map_or_else(|| self.clone(), |matrix| Self::Matrix(matrix.detached()))
    }

    /// For [`mix`], which multiplies rows: `Aᵀ` forward, and `A` going back.
    fn weight(&self, call: Call<'_>, direction: Direction) -> Result<Weight> {
        let matrix = match self {
            Self::Potts(weight) => return Ok(Weight::Number(*weight as f32)),
            Self::Matrix(matrix) => matrix,
        };
        let factor = match direction {
            Direction::Forward => Transposed(matrix),
            Direction::Transposed => Plain(matrix),
        };
        let labels = matrix.shape()[0];
        negated(call, factor, labels, labels.next_multiple_of(4)).map(Weight::Matrix)
    }
}

fn weights(call: Call<'_>, all: &[Compatibility], direction: Direction) -> Result<Vec<Weight>> {
    all.iter().map(|compatibility| compatibility.weight(call, direction)).collect()
}

/// What a result depends on: `first`, and each filter's matrix if it has one.
pub(super) fn inputs<'a>(
    first: &'a Tensor,
    compatibilities: &'a [Compatibility],
) -> impl Iterator<Item = Option<&'a Tensor>> {
    [Some(first)].into_iter().chain(compatibilities.iter().map(Compatibility::matrix))
}

/// The messages of one or more `filters`, added `onto` something.
fn step(
    call: Call<'_>,
    filters: &Filters,
    weights: &[Weight],
    probabilities: &Field,
    mut onto: Onto<'_>,
) -> Result<Field> {
    let sum = Field::new(call, filters.slab, probabilities.labels)?;
    for (filter, weight) in filters.each.iter().zip(weights) {
        filter.add(call, probabilities, weight, onto, &sum)?;
        onto = Onto::Output;
    }
    Ok(sum)
}

/// The logits after `iterations` steps from `unary`. `keep` is given each step's probabilities
/// once they have served.
pub(super) fn iterate(
    call: Call<'_>,
    filters: &Filters,
    unary: Field,
    iterations: usize,
    weights: &[Weight],
    mut keep: impl FnMut(Field),
) -> Result<Field> {
    if weights.is_empty() {
        return Ok(unary);
    }
    let mut logits: Option<Field> = None;
    for _ in 0..iterations {
        let probabilities = logits.take().map_or_else(|| unary.copy(call), Ok)?.softmax(call)?;
        logits = Some(step(call, filters, weights, &probabilities, Onto::Base(&unary))?);
        keep(probabilities);
    }
    Ok(logits.unwrap_or(unary))
}

/// What one step adds to the logits, untracked.
pub(super) fn messages(
    call: Call<'_>,
    probabilities: &Tensor,
    compatibilities: &[Compatibility],
    slabs: &[Arc<Filters>],
) -> Result<Tensor> {
    if compatibilities.is_empty() {
        return call.filled(probabilities.shape(), 0f32);
    }
    let weights = weights(call, compatibilities, Direction::Forward)?;
    let output = call.output(probabilities.shape(), DType::F32)?;
    for filters in slabs {
        let field = Field::pack(call, probabilities, filters.slab, false)?;
        step(call, filters, &weights, &field, Onto::Nothing)?.unpack(call, &output)?;
    }
    Ok(output)
}

/// The whole mean field, with its gradient. A slab's filters are held only if that is wanted.
pub(super) fn infer(
    call: Call<'_>,
    logits: &Tensor,
    iterations: usize,
    compatibilities: &[Compatibility],
    slabs: impl Iterator<Item = Result<Arc<Filters>>>,
) -> Result<Tensor> {
    let is_tracked = inputs(logits, compatibilities).flatten().any(Tensor::is_tracked);
    let weights = weights(call, compatibilities, Direction::Forward)?;
    let (output, mut traces) = (call.output(logits.shape(), DType::F32)?, Vec::new());
    for filters in slabs {
        let (filters, mut probabilities) = (filters?, Vec::new());
        let unary = Field::pack(call, logits, filters.slab, false)?;
        let keep = |step| probabilities.extend(is_tracked.then_some(step));
        iterate(call, &filters, unary, iterations, &weights, keep)?.unpack(call, &output)?;
        traces.extend(is_tracked.then_some(Trace { filters, probabilities }));
    }
    let (op, detached) = (call.op, Vec::from_iter(compatibilities.iter().map(|c| c.detached())));
    Ok(output.with_variadic_rule(inputs(logits, compatibilities), move |gradient, wanted| {
        backward(Call::new(op, gradient.gpu()), &detached, traces, gradient, wanted)
    }))
}

/// The `wanted` gradients of the [`inputs`].
fn backward(
    call: Call<'_>,
    compatibilities: &[Compatibility],
    traces: Vec<Trace>,
    gradient: &Tensor,
    wanted: &[bool],
) -> Result<Vec<Option<Tensor>>> {
    let (checks, labels) = (ValueCheck::new(call)?, gradient.shape()[1]);
    checks.check("the output's gradient", gradient, FINITE)?;
    let weights = weights(call, compatibilities, Direction::Transposed)?;
    let logits = wanted[0].then(|| call.output(gradient.shape(), DType::F32)).transpose()?;
    let new_sums = || OuterSums::new(call, traces.iter().map(|trace| trace.filters.slab), labels);
    let sums = wanted[1..].iter().map(|wanted| wanted.then(new_sums).transpose());
    let sums = sums.collect::<Result<Vec<_>>>()?;
    for trace in traces {
        trace.backward(call, &weights, gradient, logits.as_ref(), &sums)?;
    }
    let of_matrix = |sums: OuterSums| negated(call, Plain(&sums.finish(call)?), labels, labels);
    let matrices = sums.into_iter().map(|sums| sums.map(of_matrix).transpose());
    let gradients = [Ok(logits)].into_iter().chain(matrices).collect::<Result<Vec<_>>>()?;
    gradients.iter().flatten().for_each(|gradient| checks.propagate_to(gradient));
    Ok(gradients)
}

/// What the backward pass needs of one slab.
struct Trace {
    filters: Arc<Filters>,
    probabilities: Vec<Field>,
}

impl Trace {
    /// Writes this slab of the gradient of the `logits`, and adds to the `sums` for each `A`.
    fn backward(
        self,
        call: Call<'_>,
        weights: &[Weight],
        gradient: &Tensor,
        logits: Option<&Tensor>,
        sums: &[Option<OuterSums>],
    ) -> Result<()> {
        // Every step adds the unary logits, so theirs is the total of all steps' gradients.
        let total = Field::pack(call, gradient, self.filters.slab, false)?;
        let new_field = || Field::new(call, total.slab, total.labels);
        let mut later: Option<Field> = None;
        for (step, probabilities) in self.probabilities.into_iter().enumerate().rev() {
            let source = later.as_ref().unwrap_or(&total);
            let earlier = (step > 0 || logits.is_some()).then(new_field).transpose()?;
            for (i, filter) in self.filters.each.iter().enumerate() {
                match (&weights[i], &earlier, &sums[i]) {
                    (Weight::Number(factor), Some(earlier), _) => {
                        let onto = if i == 0 { Onto::Nothing } else { Onto::Output };
                        filter.add_transposed(call, source, *factor, onto, earlier)?;
                    }
                    (Weight::Number(_), None, _) | (_, None, None) => {}
                    (Weight::Matrix(matrix), earlier, sums) => {
                        let filtered = new_field()?;
                        filter.add_transposed(call, source, 1.0, Onto::Nothing, &filtered)?;
                        if let Some(sums) = sums {
                            sums.add(call, &filtered, &probabilities)?;
                        }
                        if let Some(Field { storage, .. }) = earlier {
                            let product = Product { matrix, scale: 1.0 };
                            mix(call, &filtered.storage, total.dims(), product, i > 0, storage)?;
                        }
                    }
                }
            }
            if let Some(earlier) = &earlier {
                probabilities.softmax_backward(call, earlier, &total)?;
            }
            later = earlier;
        }
        logits.map_or(Ok(()), |logits| total.unpack(call, logits))
    }
}

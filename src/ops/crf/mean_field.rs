//! The iterations of the mean field, and the way back through them.
//!
//! A step is `Z = U + Σ A F(Q)` over both filters, where `A = -M W`. Going back, `G = Fᵀ(dZ)` gives
//! both `dQ = Σ Aᵀ G` and `dA = G Qᵀ`. So only each step's `Q` is kept, and nothing is recomputed.

use super::field::Field;
use super::filter::{Filter, Onto, Weight};
use super::matrices::Factor::{Plain, Transposed};
use super::matrices::{OuterSums, Product, mix, negated_product};
use super::value_check::{FINITE, ValueCheck};
use super::{Slab, both};
use crate::gpu::Call;
use crate::ops::elementwise::sum_of;
use crate::{DType, Result, Tensor};

/// The logits after `iterations` steps from `unary`. `keep` is given each step's probabilities
/// once they have served.
pub(super) fn iterate(
    call: Call<'_>,
    filters: &[Filter; 2],
    unary: Field,
    iterations: usize,
    weights: [Weight<'_>; 2],
    mut keep: impl FnMut(Field),
) -> Result<Field> {
    let mut logits: Option<Field> = None;
    for _ in 0..iterations {
        let probabilities = logits.take().map_or_else(|| unary.copy(call), Ok)?.softmax(call)?;
        let sum = logits.insert(Field::new(call, unary.slab, unary.labels)?);
        let ontos = [Onto::Base(&unary), Onto::Output];
        both(|i| filters[i].add(call, &probabilities, weights[i], ontos[i], sum))?;
        keep(probabilities);
    }
    Ok(logits.unwrap_or(unary))
}

/// What the backward pass needs of one slab.
pub(super) struct Trace {
    pub slab: Slab,
    pub filters: [Filter; 2],
    pub probabilities: Vec<Field>,
}

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Forward,
    Transposed,
}

/// The untracked matrices.
pub(super) struct Model {
    pub weights: [Tensor; 2],
    pub compatibility: Tensor,
}

impl Model {
    fn labels(&self) -> usize {
        self.compatibility.shape()[0]
    }

    /// Both filters' matrices for [`mix`], which multiplies rows: `Aᵀ` forward, and `A` going back.
    pub fn matrices(&self, call: Call<'_>, direction: Direction) -> Result<[Tensor; 2]> {
        both(|filter| {
            let (weights, compatibility) = (&self.weights[filter], &self.compatibility);
            let factors = match direction {
                Direction::Forward => [Transposed(weights), Transposed(compatibility)],
                Direction::Transposed => [Plain(compatibility), Plain(weights)],
            };
            negated_product(call, factors, self.labels(), self.labels().next_multiple_of(4))
        })
    }

    /// The wanted gradients of the logits, both weights and the compatibility.
    pub fn backward(
        &self,
        call: Call<'_>,
        traces: Vec<Trace>,
        gradient: &Tensor,
        [of_logits, of_matrices @ ..]: [bool; 4],
    ) -> Result<[Option<Tensor>; 4]> {
        let checks = ValueCheck::new(call)?;
        checks.check("the output's gradient", gradient, FINITE)?;
        let matrices = self.matrices(call, Direction::Transposed)?;
        let logits = of_logits.then(|| call.output(gradient.shape(), DType::F32)).transpose()?;
        let slabs = traces.iter().map(|trace| trace.slab);
        let sums = of_matrices.contains(&true).then(|| OuterSums::new(call, slabs, self.labels()));
        let sums = sums.transpose()?;
        for trace in traces {
            trace.backward(call, &matrices, gradient, logits.as_ref(), sums.as_ref())?;
        }
        let [spatial, bilateral, compatibility] = match sums {
            Some(sums) => self.gradients(call, &sums.finish(call)?, of_matrices)?,
            None => Default::default(),
        };
        let gradients = [logits, spatial, bilateral, compatibility];
        gradients.iter().flatten().for_each(|gradient| checks.propagate_to(gradient));
        Ok(gradients)
    }

    /// The wanted gradients of the three matrices, from those of both `A`.
    fn gradients(
        &self,
        call: Call<'_>,
        sums: &[Tensor; 2],
        wanted: [bool; 3],
    ) -> Result<[Option<Tensor>; 3]> {
        let product = |factors| negated_product(call, factors, self.labels(), self.labels());
        let [spatial, bilateral] = both(|i| {
            wanted[i]
                .then(|| product([Transposed(&self.compatibility), Plain(&sums[i])]))
                .transpose()
        })?;
        let compatibility = wanted[2].then(|| {
            let [a, b] = both(|i| product([Plain(&sums[i]), Transposed(&self.weights[i])]))?;
            sum_of(call, &a, &b)
        });
        Ok([spatial, bilateral, compatibility.transpose()?])
    }
}

impl Trace {
    /// Writes this slab of the gradient of the `logits`, and adds to the `sums` for both `A`.
    fn backward(
        self,
        call: Call<'_>,
        matrices: &[Tensor; 2],
        gradient: &Tensor,
        logits: Option<&Tensor>,
        sums: Option<&OuterSums>,
    ) -> Result<()> {
        // Every step adds the unary logits, so theirs is the total of all steps' gradients.
        let total = Field::pack(call, gradient, self.slab, false)?;
        let mut later: Option<Field> = None;
        for (step, probabilities) in self.probabilities.into_iter().enumerate().rev() {
            let source = later.as_ref().unwrap_or(&total);
            let filtered = both(|i| self.filters[i].transposed(call, source))?;
            later = None;
            if let Some(sums) = sums {
                both(|i| sums.add(call, i, &filtered[i], &probabilities))?;
            }
            if step > 0 || logits.is_some() {
                let gradient = later.insert(Field::new(call, total.slab, total.labels)?);
                both(|i| {
                    let product = Product { matrix: &matrices[i], scale: 1.0 };
                    mix(call, &filtered[i].storage, total.dims(), product, i > 0, &gradient.storage)
                })?;
                probabilities.softmax_backward(call, gradient, &total)?;
            }
        }
        logits.map_or(Ok(()), |logits| total.unpack(call, logits))
    }
}

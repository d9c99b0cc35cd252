//! Reducing one axis of a tensor, and spreading the result back along it.

use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage, kernel};
use crate::{DType, Result, Tensor};

/// The terms that one invocation reduces. Longer axes go through a tree of such runs, which
/// keeps a sum accurate and its order the same on every device.
const RUN: usize = 64;
/// The elements that one invocation maps.
const PER_INVOCATION: usize = 8;

/// A tensor seen as `[outer, len, inner]`. Reductions of it are `[outer, 1, inner]`.
#[derive(Clone, Copy)]
pub(super) struct Along {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Reduction<'a> {
    Sum,
    Mean,
    /// NaN if any term is.
    Max,
    /// The sum of `exp(x - largest)`.
    SumOfExp {
        largest: &'a Storage,
    },
    /// The sum of products with a tensor of the same shape.
    Dot(&'a Storage),
}

/// An element's value, from reductions of its line.
#[derive(Clone, Copy)]
pub(super) enum Mapping<'a> {
    /// `total / len`.
    Share { total: &'a Storage },
    /// `exp(input - largest) / total`.
    Softmax { input: &'a Storage, largest: &'a Storage, total: &'a Storage },
    /// `output * (gradient - total)`.
    SoftmaxGradient { output: &'a Storage, gradient: &'a Storage, total: &'a Storage },
}

fn reduce_kernel(function: usize) -> Kernel {
    kernel!("axis/reduce", "shared/order", "axis/exponential")
        .with("function", function)
        .with("run", RUN)
}

fn map_kernel(function: usize) -> Kernel {
    kernel!("axis/map", "shared/order", "axis/exponential")
        .with("function", function)
        .with("per_invocation", PER_INVOCATION)
}

#[cfg(feature = "internals")]
pub(super) fn kernels() -> Vec<Kernel> {
    (0..4).map(reduce_kernel).chain((0..3).map(map_kernel)).collect()
}

impl Reduction<'_> {
    fn kernel(self) -> Kernel {
        reduce_kernel(match self {
            Self::Sum | Self::Mean => 0,
            Self::Max => 1,
            Self::SumOfExp { .. } => 2,
            Self::Dot(_) => 3,
        })
    }
}

fn lines([outer, _, inner]: [Span; 3]) -> [Span; 3] {
    [outer, Span::all(1), inner]
}

impl Along {
    /// `shape` around its dimension `axis`.
    pub fn of(shape: &[usize], axis: usize) -> Self {
        let (outer, inner) = (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
        Self { outer, len: shape[axis], inner }
    }

    fn dims(self, len: usize) -> [usize; 3] {
        [self.outer, len, self.inner]
    }

    fn axes(self, name: &'static str, len: usize) -> [Axis; 3] {
        let (outer, inner) = (("outer", self.outer), ("inner", self.inner));
        [outer, (name, len), inner].map(|(name, len)| Axis::parallel(name, len))
    }

    pub fn reduce(self, call: Call<'_>, how: Reduction<'_>, input: &Storage) -> Result<Storage> {
        let join = if matches!(how, Reduction::Max) { Reduction::Max } else { Reduction::Sum };
        call.prepare(&join.kernel())?;
        let count = if matches!(how, Reduction::Mean) { self.len } else { 1 };
        let mut partial = self.reduce_runs(call, how, input, count)?;
        let mut len = self.len.div_ceil(RUN);
        while len > 1 {
            partial = Self { len, ..self }.reduce_runs(call, join, &partial, count)?;
            len = len.div_ceil(RUN);
        }
        Ok(partial)
    }

    /// One level of the tree. The last divides by `count`.
    fn reduce_runs(
        self,
        call: Call<'_>,
        how: Reduction<'_>,
        input: &Storage,
        count: usize,
    ) -> Result<Storage> {
        let runs = self.len.div_ceil(RUN).max(1);
        let output = call.scratch(self.outer * runs * self.inner)?;
        let terms = |[outer, runs, inner]: [Span; 3]| [outer, runs.elements(RUN, self.len), inner];
        let job = (call.job(how.kernel(), self.axes("runs", runs)))
            .param("len", self.len)
            .param("divisor", if runs == 1 { count as f32 } else { 1.0 })
            .read("input", input, self.dims(self.len), terms)
            .write("output", &output, self.dims(runs), |tile| tile);
        let job = match how {
            Reduction::SumOfExp { largest } => job.read("other", largest, self.dims(1), lines),
            Reduction::Dot(other) => job.read("other", other, self.dims(self.len), terms),
            _ => job.read("other", None, self.dims(1), lines),
        };
        let run = self.len.min(RUN) as u64;
        job.run(|tile| Cost::flat(Cost::product(tile.map(Span::len)), 64, 2 * run + 1, run + 1))?;
        Ok(output)
    }

    /// A tensor of `shape`, which has the elements of this view.
    pub fn map(self, call: Call<'_>, how: Mapping<'_>, shape: &[usize]) -> Result<Tensor> {
        let (function, input, other, largest, total) = match how {
            Mapping::Share { total } => (0, None, None, None, total),
            Mapping::Softmax { input, largest, total } => {
                (1, Some(input), None, Some(largest), total)
            }
            Mapping::SoftmaxGradient { output, gradient, total } => {
                (2, Some(output), Some(gradient), None, total)
            }
        };
        let (output, whole) = (call.output(shape, DType::F32)?, self.dims(self.len));
        call.job(map_kernel(function), self.axes("positions", self.len))
            .param("len", self.len)
            .read("input", input, whole, |tile| tile)
            .read("other", other, whole, |tile| tile)
            .read("largest", largest, self.dims(1), lines)
            .read("total", total, self.dims(1), lines)
            .write("output", output.storage(), whole, |tile| tile)
            .run(|[outer, positions, inner]| {
                let spacing = positions.len().div_ceil(PER_INVOCATION);
                let each = positions.len().min(PER_INVOCATION) as u64;
                let invocations = Cost::product([outer.len(), spacing, inner.len()]);
                Cost::flat(invocations, 64, 3 * each + 2, each + 1)
            })?;
        Ok(output)
    }
}

//! Reducing one axis of a tensor, and broadcasting the result back along it.

use super::elementwise::Function;
use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span, Storage};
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

/// Which value of a line wins. A NaN always does.
#[derive(Clone, Copy, Default)]
pub(super) struct Ranking {
    pub is_smallest: bool,
    pub is_integer: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Reduction<'a> {
    Sum,
    /// The sum, divided by this.
    SumOver(f32),
    Product,
    IntegerSum,
    IntegerProduct,
    Best(Ranking),
    /// The sum of products with a tensor of the same shape.
    Dot(&'a Storage),
}

/// An element's value, from reductions of its line.
#[derive(Clone, Copy)]
pub(super) enum Mapping<'a> {
    /// `total / len`.
    MeanGradient { total: &'a Storage },
    /// `exp(input - largest) / total`.
    Softmax { input: &'a Storage, largest: &'a Storage, total: &'a Storage },
    /// `output * (gradient - total)`.
    SoftmaxGradient { output: &'a Storage, gradient: &'a Storage, total: &'a Storage },
}

fn reduce_kernel(function: &'static str) -> Kernel {
    Kernel::new("axis/reduce").with("function", function).with("run", RUN)
}

fn extreme_kernel() -> Kernel {
    Kernel::new("axis/extreme").with("run", RUN)
}

fn map_kernel(function: &'static str) -> Kernel {
    Kernel::new("axis/map").with("function", function).with("per_invocation", PER_INVOCATION)
}

pub(super) fn kernels() -> Vec<Kernel> {
    let reductions = ["sum", "extreme", "dot", "product", "integer"].map(reduce_kernel);
    let mappings = ["mean_gradient", "softmax", "softmax_gradient"].map(map_kernel);
    [&reductions[..], &mappings, &[extreme_kernel()]].concat()
}

impl Reduction<'_> {
    pub fn kernel(self) -> Kernel {
        reduce_kernel(match self {
            Self::Sum | Self::SumOver(_) => "sum",
            Self::Best(_) => "extreme",
            Self::Dot(_) => "dot",
            Self::Product => "product",
            Self::IntegerSum | Self::IntegerProduct => "integer",
        })
    }
}

/// The inputs of `shaders/axis/map.wgsl`.
struct MapOperands<'a> {
    input: Option<&'a Storage>,
    other: Option<&'a Storage>,
    largest: Option<&'a Storage>,
    total: &'a Storage,
}

impl<'a> Mapping<'a> {
    fn name(self) -> &'static str {
        match self {
            Self::MeanGradient { .. } => "mean_gradient",
            Self::Softmax { .. } => "softmax",
            Self::SoftmaxGradient { .. } => "softmax_gradient",
        }
    }

    fn operands(self) -> MapOperands<'a> {
        let only = |total| MapOperands { input: None, other: None, largest: None, total };
        match self {
            Self::MeanGradient { total } => only(total),
            Self::Softmax { input, largest, total } => {
                MapOperands { input: Some(input), largest: Some(largest), ..only(total) }
            }
            Self::SoftmaxGradient { output, gradient, total } => {
                MapOperands { input: Some(output), other: Some(gradient), ..only(total) }
            }
        }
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

    /// As [`of`](Self::of), for an `axis` that the user chose.
    pub fn checked(call: Call<'_>, shape: &[usize], axis: usize) -> Result<Self> {
        if axis >= shape.len() {
            return Err(call.bad_argument(format!(
                "input {shape:?} has no axis {axis}; its {} axes count from 0",
                shape.len()
            )));
        }
        Ok(Self::of(shape, axis))
    }

    fn dims(self, len: usize) -> [usize; 3] {
        [self.outer, len, self.inner]
    }

    fn axes(self, name: &'static str, len: usize) -> [Axis; 3] {
        let (outer, inner) = (("outer", self.outer), ("inner", self.inner));
        [outer, (name, len), inner].map(|(name, len)| Axis::parallel(name, len))
    }

    pub fn reduce(self, call: Call<'_>, how: Reduction<'_>, input: &Storage) -> Result<Storage> {
        let (join, divisor) = match how {
            Reduction::SumOver(divisor) => (Reduction::Sum, divisor),
            Reduction::Dot(_) => (Reduction::Sum, 1.0),
            _ => (how, 1.0),
        };
        call.prepare(&join.kernel())?;
        let mut partial = self.reduce_runs(call, how, input, divisor)?;
        let mut len = self.len.div_ceil(RUN);
        while len > 1 {
            partial = Self { len, ..self }.reduce_runs(call, join, &partial, divisor)?;
            len = len.div_ceil(RUN);
        }
        Ok(partial)
    }

    /// One level of the tree. The last divides by `divisor`.
    fn reduce_runs(
        self,
        call: Call<'_>,
        how: Reduction<'_>,
        input: &Storage,
        divisor: f32,
    ) -> Result<Storage> {
        let output = call.scratch(self.outer * self.runs() * self.inner)?;
        let ranking = if let Reduction::Best(ranking) = how { ranking } else { Ranking::default() };
        let job = (self.level(call, how.kernel(), ranking, input, &output))
            .param("divisor", if self.runs() == 1 { divisor } else { 1.0 })
            .param("is_product", matches!(how, Reduction::IntegerProduct));
        let mut job = match how {
            Reduction::Dot(other) => job.read("other", other, self.dims(self.len), self.terms()),
            _ => job.read("other", None, self.dims(1), lines),
        };
        let checked = match how {
            Reduction::IntegerSum => Function::IntegerAdd.reporter(call.op),
            Reduction::IntegerProduct => Function::IntegerMul.reporter(call.op),
            _ => None,
        };
        if let Some(reporter) = checked {
            job = job.on_report(reporter);
        }
        job.run(self.cost_of_runs())?;
        Ok(output)
    }

    /// Where the winner of each line lies: the first of ties, or else the last. No line is empty.
    pub fn locate(
        mut self,
        call: Call<'_>,
        ranking: Ranking,
        last_wins: bool,
        input: &Storage,
    ) -> Result<Storage> {
        let mut earlier: Option<[Storage; 2]> = None;
        loop {
            let scratch = || call.scratch(self.outer * self.runs() * self.inner);
            let (winners, positions) = (scratch()?, scratch()?);
            let (values, origins) = earlier.as_ref().map_or((input, None), |[v, o]| (v, Some(o)));
            self.level(call, extreme_kernel(), ranking, values, &winners)
                .param("last_wins", last_wins)
                .param("has_origins", origins.is_some())
                .read("origins", origins, self.dims(self.len), self.terms())
                .write("positions", &positions, self.dims(self.runs()), |tile| tile)
                .run(self.cost_of_runs())?;
            if self.runs() == 1 {
                return Ok(positions);
            }
            (earlier, self.len) = (Some([winners, positions]), self.runs());
        }
    }

    fn runs(self) -> usize {
        self.len.div_ceil(RUN).max(1)
    }

    fn terms(self) -> impl Fn([Span; 3]) -> [Span; 3] {
        move |[outer, runs, inner]| [outer, runs.elements(RUN, self.len), inner]
    }

    /// A job that makes one output of each run.
    fn level<'a>(
        self,
        call: Call<'a>,
        kernel: Kernel,
        ranking: Ranking,
        input: &'a Storage,
        output: &'a Storage,
    ) -> Job<'a, 3> {
        call.job(kernel, self.axes("runs", self.runs()))
            .param("len", self.len)
            .param("is_smallest", ranking.is_smallest)
            .param("is_integer", ranking.is_integer)
            .read("input", input, self.dims(self.len), self.terms())
            .write("output", output, self.dims(self.runs()), |tile| tile)
    }

    fn cost_of_runs(self) -> impl Fn([Span; 3]) -> Cost {
        let run = self.len.min(RUN) as u64;
        move |tile| Cost::flat(Cost::product(tile.map(Span::len)), 64, 2 * run + 1, run + 1)
    }

    /// A tensor of `shape`, which has the elements of this view.
    pub fn map(self, call: Call<'_>, how: Mapping<'_>, shape: &[usize]) -> Result<Tensor> {
        let (output, whole) = (call.output(shape, DType::F32)?, self.dims(self.len));
        let operands = how.operands();
        call.job(map_kernel(how.name()), self.axes("positions", self.len))
            .param("len", self.len)
            .read("input", operands.input, whole, |tile| tile)
            .read("other", operands.other, whole, |tile| tile)
            .read("largest", operands.largest, self.dims(1), lines)
            .read("total", operands.total, self.dims(1), lines)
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

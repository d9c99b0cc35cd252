//! Reducing one axis of a tensor, and broadcasting the result back along it.

use super::elementwise::Function;
use super::strips::Strips;
use super::teams::{self, Teams};
use crate::gpu::{Axis, Call, Job, Kernel, Span, Storage};
use crate::{DType, Error, Result, Tensor};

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
    Kernel::new("axis/reduce").with("function", function)
}

fn extreme_kernel() -> Kernel {
    Kernel::new("axis/extreme")
}

pub(super) fn map_kernel(function: &'static str) -> Kernel {
    Kernel::new("axis/map").with("function", function).with("per_invocation", PER_INVOCATION)
}

pub(super) fn kernels() -> Vec<Kernel> {
    let reductions = ["sum", "extreme", "dot", "product", "integer_sum"].map(reduce_kernel);
    let mappings = ["mean_gradient", "softmax", "softmax_gradient"].map(map_kernel);
    [teams::variants(reductions.into_iter().chain([extreme_kernel()])), mappings.to_vec()].concat()
}

/// What is reported of an `i32` sum that overflows.
pub(super) fn sum_overflows(op: &'static str) -> impl Fn(&[u32]) -> Result<()> + use<> {
    move |_| {
        let message = "a sum overflows i32; cast to f32 first, or use smaller values".into();
        Err(Error::InvalidData { op, message })
    }
}

impl Reduction<'_> {
    /// Compiles its kernel, for a call that needs it only at some sizes.
    pub fn prepare(self, call: Call<'_>) -> Result<()> {
        call.prepare(&call.variant(self.kernel()))
    }

    fn kernel(self) -> Kernel {
        reduce_kernel(match self {
            Self::Sum | Self::SumOver(_) => "sum",
            Self::Best(_) => "extreme",
            Self::Dot(_) => "dot",
            Self::Product | Self::IntegerProduct => "product",
            Self::IntegerSum => "integer_sum",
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

    /// With no lines if they are empty, so that any number of them takes no work.
    pub fn without_empty_lines(self) -> Self {
        if self.dims().contains(&0) { Self { outer: 0, ..self } } else { self }
    }

    pub fn dims(self) -> [usize; 3] {
        [self.outer, self.len, self.inner]
    }

    /// Scratch with a word for each element.
    pub fn scratch(self, call: Call<'_>) -> Result<Storage> {
        call.scratch(self.outer * self.len * self.inner)
    }

    /// A line that is too long for one team goes through a tree of runs, which keeps a sum accurate.
    pub fn reduce(self, call: Call<'_>, how: Reduction<'_>, input: &Storage) -> Result<Storage> {
        let (join, divisor) = match how {
            Reduction::SumOver(divisor) => (Reduction::Sum, divisor),
            Reduction::Dot(_) => (Reduction::Sum, 1.0),
            _ => (how, 1.0),
        };
        join.prepare(call)?;
        let (mut along, mut partial) = self.reduce_runs(call, how, input, divisor)?;
        while along.len > 1 {
            (along, partial) = along.reduce_runs(call, join, &partial, divisor)?;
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
    ) -> Result<(Self, Storage)> {
        let teams = match how {
            Reduction::Product | Reduction::IntegerProduct => Teams::in_order(call, self),
            _ => Teams::new(call, self),
        };
        let output = teams.results().scratch(call)?;
        let is_integer = matches!(how, Reduction::IntegerProduct);
        let (ranking, other) = match how {
            Reduction::Best(ranking) => (ranking, None),
            Reduction::Dot(other) => (Ranking::default(), Some(other)),
            _ => (Ranking { is_integer, ..Ranking::default() }, None),
        };
        let mut job = (self.level(teams, how.kernel(), ranking, input, &output))
            .param("divisor", if teams.runs() == 1 { divisor } else { 1.0 })
            .read("other", other, self.dims(), teams.positions());
        if let Reduction::IntegerSum = how {
            job = job.on_report(sum_overflows(call.op));
        } else if let Some(reporter) = Function::IntegerMul.reporter(call.op).filter(|_| is_integer)
        {
            job = job.on_report(reporter);
        }
        job.run(teams.cost(1, 2))?;
        Ok((teams.results(), output))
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
            let teams = Teams::new(call, self);
            let results = teams.results();
            let (winners, positions) = (results.scratch(call)?, results.scratch(call)?);
            let (values, origins) = earlier.as_ref().map_or((input, None), |[v, o]| (v, Some(o)));
            self.level(teams, extreme_kernel(), ranking, values, &winners)
                .param("last_wins", last_wins)
                .param("has_origins", origins.is_some())
                .read("origins", origins, self.dims(), teams.positions())
                .write("positions", &positions, results.dims(), |tile| tile)
                .run(teams.cost(1, 2))?;
            if results.len == 1 {
                return Ok(positions);
            }
            (earlier, self) = (Some([winners, positions]), results);
        }
    }

    /// A job that makes one output of each run.
    fn level<'a>(
        self,
        teams: Teams<'a>,
        kernel: Kernel,
        ranking: Ranking,
        input: &'a Storage,
        output: &'a Storage,
    ) -> Job<'a, 3> {
        (teams.job(kernel))
            .param("is_smallest", ranking.is_smallest)
            .param("is_integer", ranking.is_integer)
            .read("input", input, self.dims(), teams.positions())
            .write("output", output, teams.results().dims(), |tile| tile)
    }

    /// A tensor of `shape`, which has the elements of this view.
    pub fn map(self, call: Call<'_>, how: Mapping<'_>, shape: &[usize]) -> Result<Tensor> {
        let (output, whole) = (call.output(shape, DType::F32)?, self.dims());
        let (Self { outer, len, inner }, operands) = (self, how.operands());
        let axes = [("outer", outer), ("positions", len), ("inner", inner)];
        let job = call
            .job(map_kernel(how.name()), axes.map(|(name, len)| Axis::parallel(name, len)))
            .param("len", len)
            .read("input", operands.input, whole, |tile| tile)
            .read("other", operands.other, whole, |tile| tile)
            .read("largest", operands.largest, [outer, 1, inner], lines)
            .read("total", operands.total, [outer, 1, inner], lines)
            .write("output", output.storage(), whole, |tile| tile);
        Strips::new(call, PER_INVOCATION, inner).run(job, 1, 3)?;
        Ok(output)
    }
}

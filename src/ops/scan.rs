//! Running sums: `cumsum`, and the exclusive scan behind sorting and compaction.

use super::axis::{Along, sum_overflows};
use super::index::{expect_axis, reverse};
use super::teams::{self, Teams};
use crate::gpu::{Call, Kernel, Storage};
use crate::{DType, Result, Tensor};

/// The most values that one invocation scans, which keeps its sum accurate.
const EACH: usize = 128;

/// The running sums of `u32` values. They wrap.
pub(crate) struct Scan {
    /// For each value, the sum of those before it.
    pub sums: Storage,
    /// One word: the sum of all.
    pub total: Storage,
}

/// What is added.
#[derive(Clone, Copy, PartialEq)]
enum Element {
    /// Sums wrap.
    U32,
    /// A sum that overflows is a fault.
    I32,
    F32,
}

impl Element {
    /// The total of a run may overflow where no running sum does, so it wraps.
    fn of_totals(self) -> Self {
        if self == Self::I32 { Self::U32 } else { self }
    }

    fn variant_of(self, kernel: Kernel) -> Kernel {
        let name = match self {
            Self::U32 => "u32",
            Self::I32 => "i32",
            Self::F32 => "f32",
        };
        kernel.with("element", name)
    }

    /// For the totals of runs, and for the running sums.
    fn kernels(self) -> [Kernel; 2] {
        [
            self.of_totals().variant_of(Kernel::new("scan/totals")),
            self.variant_of(Kernel::new("scan/sums")),
        ]
    }

    fn prepare(self, call: Call<'_>) -> Result<()> {
        self.kernels().into_iter().try_for_each(|kernel| call.prepare(&call.variant(kernel)))
    }
}

pub(super) fn kernels() -> Vec<Kernel> {
    let [_, integers] = Element::I32.kernels();
    let others = [Element::U32, Element::F32].into_iter().flat_map(Element::kernels);
    teams::variants(others.chain([integers]))
}

/// Compiles what [`exclusive_scan`] needs, for a call that scans only at some sizes.
pub(super) fn prepare(call: Call<'_>) -> Result<()> {
    Element::U32.prepare(call)
}

/// A scan along each line.
#[derive(Clone, Copy)]
struct Lines {
    along: Along,
    element: Element,
    /// Whether each sum takes in its own value.
    is_inclusive: bool,
}

impl Lines {
    /// Scans `input` as a tree of runs. `total`, if given, gets the sum of each line.
    fn scan(self, call: Call<'_>, input: &Storage, total: Option<&Storage>) -> Result<Storage> {
        let Self { along, element, .. } = self;
        let [totals_kernel, sums_kernel] = element.kernels();
        element.of_totals().prepare(call)?;
        let teams = Teams::new(call, along).at_most(EACH);
        let job = |kernel| teams.job(kernel).read("input", input, along.dims(), teams.positions());

        let of_runs = teams.results();
        let (carries, total) = if of_runs.len == 1 {
            (None, total)
        } else {
            let totals = of_runs.scratch(call)?;
            job(totals_kernel)
                .write("totals", &totals, of_runs.dims(), |tile| tile)
                .run(teams.cost(1, 1))?;
            let above = Self { along: of_runs, element: element.of_totals(), is_inclusive: false };
            (Some(above.scan(call, &totals, total)?), None)
        };
        let sums = along.scratch(call)?;
        let mut job = job(sums_kernel)
            .param("is_inclusive", self.is_inclusive)
            .param("has_total", total.is_some())
            .read("carries", carries.as_ref(), of_runs.dims(), |tile| tile)
            .write("sums", &sums, along.dims(), teams.positions())
            .write("total", total, of_runs.dims(), |tile| tile);
        if element == Element::I32 {
            job = job.on_report(sum_overflows(call.op));
        }
        job.run(teams.cost_of_scan())?;
        Ok(sums)
    }
}

/// Scans all of `input`.
pub(crate) fn exclusive_scan(call: Call<'_>, input: &Storage) -> Result<Scan> {
    let along = Along { outer: 1, len: input.words(), inner: 1 };
    let line = Lines { along, element: Element::U32, is_inclusive: false };
    let total = call.scratch(1)?;
    Ok(Scan { sums: line.scan(call, input, Some(&total))?, total })
}

fn running_sums(call: Call<'_>, input: &Tensor, axis: usize) -> Result<Tensor> {
    let element = if input.dtype() == DType::F32 { Element::F32 } else { Element::I32 };
    let along = Along::of(input.shape(), axis).without_empty_lines();
    let lines = Lines { along, element, is_inclusive: true };
    let sums = lines.scan(call, input.storage(), None)?;
    Ok(Tensor::over(call.gpu, input.shape(), input.dtype(), sums))
}

/// The running sums of `input` along `axis`: each element plus all before it.
///
/// `input` is `f32` or `i32`. An `i32` sum that overflows is an [`Error::InvalidData`](crate::Error::InvalidData)
/// when the result is read.
///
#[doc = example!(
    "let counts = Tensor::from_slice(&gpu, [4], &[3, 0, 2, 1])?;",
    "assert_eq!(ops::cumsum(&counts, 0)?.to_vec::<i32>()?, [3, 3, 5, 6]);",
)]
pub fn cumsum(input: &Tensor, axis: usize) -> Result<Tensor> {
    const OP: &str = "cumsum";
    let call = Call::new(OP, input.gpu());
    expect_axis(call, input, axis)?;
    Ok(running_sums(call, input, axis)?.with_rule([Some(input)], move |gradient, _| {
        let call = Call::new(OP, gradient.gpu());
        let from_the_end = running_sums(call, &reverse(call, gradient, &[axis])?, axis)?;
        Ok([Some(reverse(call, &from_the_end, &[axis])?)])
    }))
}

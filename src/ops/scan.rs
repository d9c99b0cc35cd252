//! Running sums: `cumsum`, and the exclusive scan behind sorting and compaction.

use super::index::{around, expect_axis, reverse};
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::{DType, Error, Result, Tensor};

/// The values that one invocation scans.
const RUN: usize = 128;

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
        kernel.with("element", name).with("run", RUN)
    }

    /// For the totals of runs, and for the running sums.
    fn kernels(self) -> [Kernel; 2] {
        [
            self.of_totals().variant_of(Kernel::new("scan/totals")),
            self.variant_of(Kernel::new("scan/sums")),
        ]
    }
}

/// Those of [`exclusive_scan`].
pub(super) fn kernels() -> [Kernel; 2] {
    Element::U32.kernels()
}

/// Those that only [`cumsum`] needs.
pub(super) fn cumsum_kernels() -> [Kernel; 3] {
    let ([totals, floats], [_, integers]) = (Element::F32.kernels(), Element::I32.kernels());
    [totals, floats, integers]
}

/// A scan along the middle axis of `[outer, len, inner]`.
#[derive(Clone, Copy)]
struct Lines {
    dims: [usize; 3],
    element: Element,
    /// Whether each sum takes in its own value.
    is_inclusive: bool,
}

impl Lines {
    /// Scans `input` as a tree of runs. `total`, if given, gets the sum of each line.
    fn scan(self, call: Call<'_>, input: &Storage, total: Option<&Storage>) -> Result<Storage> {
        let (Self { dims: dims @ [outer, len, inner], element, .. }, op) = (self, call.op);
        let [totals_kernel, sums_kernel] = element.kernels();
        element.of_totals().kernels().iter().try_for_each(|kernel| call.prepare(kernel))?;
        let runs = len.div_ceil(RUN).max(usize::from(total.is_some()));
        let values = |[outer, runs, inner]: [Span; 3]| [outer, runs.elements(RUN, len), inner];
        let cost = |tile: [Span; 3]| {
            let each = len.min(RUN) as u64;
            Cost::flat(Cost::product(tile.map(Span::len)), 64, 2 * each + 1, each + 1)
        };
        let job = |kernel| {
            let axes = [("outer", outer), ("runs", runs), ("inner", inner)];
            let job = call.job(kernel, axes.map(|(name, len)| Axis::parallel(name, len)));
            job.param("len", len).read("input", input, dims, values)
        };

        let of_runs = [outer, runs, inner];
        let (carries, total) = if runs <= 1 {
            (None, total)
        } else {
            let totals = call.scratch(outer * runs * inner)?;
            job(totals_kernel).write("totals", &totals, of_runs, |tile| tile).run(cost)?;
            let above = Self { dims: of_runs, element: element.of_totals(), is_inclusive: false };
            (Some(above.scan(call, &totals, total)?), None)
        };
        let sums = call.scratch(outer * len * inner)?;
        let mut job = job(sums_kernel)
            .param("is_inclusive", self.is_inclusive)
            .param("has_total", total.is_some())
            .read("carries", carries.as_ref(), of_runs, |tile| tile)
            .write("sums", &sums, dims, values)
            .write("total", total, of_runs, |tile| tile);
        if element == Element::I32 {
            job = job.on_report(move |_| {
                let message =
                    "a sum overflows i32; cast to f32 first, or use smaller values".into();
                Err(Error::InvalidData { op, message })
            });
        }
        job.run(cost)?;
        Ok(sums)
    }
}

/// Scans all of `input`.
pub(crate) fn exclusive_scan(call: Call<'_>, input: &Storage) -> Result<Scan> {
    let line = Lines { dims: [1, input.words(), 1], element: Element::U32, is_inclusive: false };
    let total = call.scratch(1)?;
    Ok(Scan { sums: line.scan(call, input, Some(&total))?, total })
}

fn running_sums(call: Call<'_>, input: &Tensor, axis: usize) -> Result<Tensor> {
    let element = if input.dtype() == DType::F32 { Element::F32 } else { Element::I32 };
    let lines = Lines { dims: around(input.shape(), axis), element, is_inclusive: true };
    let sums = lines.scan(call, input.storage(), None)?;
    Ok(Tensor::over(call.gpu, input.shape(), input.dtype(), sums))
}

/// The running sums of `input` along `axis`: each element plus all before it.
///
/// `input` is `f32` or `i32`. An `i32` sum that overflows is an [`Error::InvalidData`] when the
/// result is read.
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

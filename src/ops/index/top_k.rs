//! Sorting rows, or the largest or smallest few of each.
//!
//! A short row is searched once for each pick. In a long one, the key of the last pick is found a
//! byte at a time, and only what comes before it is collected and sorted.

use super::expect_axis;
use super::gather::take_rows;
use super::layout::transpose;
use super::locate::{StridedAxis, coordinates};
use super::targets::{Combine, Targets};
use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span, Storage, fill_kernel};
use crate::ops::scan::{self, exclusive_scan};
use crate::ops::sort::{kernels as sort_kernels, stable_sort};
use crate::{DType, Result, Tensor};

/// The keys that one workgroup adds to a histogram.
const BLOCK: usize = 4096;
/// The keys that one invocation filters.
const RUN: usize = 64;
const BYTE_VALUES: usize = 256;

/// The order of a [`sort`]. A NaN counts as larger than any number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SortOrder {
    /// The smallest value comes first.
    #[default]
    Ascending,
    /// The largest value comes first.
    Descending,
}

pub(super) fn kernels() -> [Kernel; 5] {
    let filter = Kernel::new("top_k/filter").with("run", RUN);
    [
        Kernel::new("top_k/short"),
        Kernel::new("top_k/histogram").with("block", BLOCK),
        Kernel::new("top_k/narrow"),
        filter.clone().with("collect", false),
        filter.with("collect", true),
    ]
}

/// A search of `input` `[rows, len]`. Its picks are `[rows, k]` positions in the whole input.
#[derive(Clone, Copy)]
struct Search<'a> {
    call: Call<'a>,
    input: &'a Tensor,
    order: SortOrder,
    rows: usize,
    len: usize,
    k: usize,
}

impl<'a> Search<'a> {
    /// A job that reads keys, from the box of the input that `touched` gives.
    fn job<const N: usize>(
        self,
        kernel: Kernel,
        axes: [Axis; N],
        touched: impl Fn([Span; N]) -> [Span; 2] + 'a,
    ) -> Job<'a, N> {
        let flip: u32 = if self.order == SortOrder::Descending { 0x7fff_ffff } else { 0x8000_0000 };
        (self.call.job(kernel, axes))
            .param("len", self.len)
            .param("is_float", self.input.dtype() == DType::F32)
            .param("flip", flip)
            .read("input", self.input.storage(), [self.rows, self.len], touched)
    }

    fn is_short(self) -> bool {
        let gpu = self.call.gpu;
        let fits =
            4 * self.len as u64 <= gpu.limits().binding_bytes.min(gpu.policy().scratch_bytes);
        let is_quick = self.len <= 128 || (self.k <= 16 && self.k * self.len <= 1 << 14);
        self.rows * self.k == 0 || (fits && is_quick)
    }

    fn short_rows(self) -> Result<Storage> {
        let (Self { call, rows, len, k, .. }, [short, ..]) = (self, kernels());
        let picks = call.scratch(rows * k)?;
        let axes = [Axis::parallel("rows", rows.min(rows * k)), Axis::summed("ranks", k)];
        self.job(short, axes, move |[rows, _]| [rows, Span::all(len)])
            .update("picks", &picks, [rows, k], |[rows, ranks]| [rows, Span::all(ranks.end)])
            .run(|[rows, ranks]| {
                let steps = Cost::product([ranks.len(), len + 2]) + 1;
                Cost::flat(rows.len() as u64, 64, steps, steps)
            })?;
        Ok(picks)
    }

    /// For each row, the key of its last pick and the number of keys below that.
    fn cutoffs(self) -> Result<Storage> {
        let (Self { call, rows, len, k, .. }, [_, histogram, narrow, ..]) = (self, kernels());
        let (cutoffs, counts) = (call.scratch(2 * rows)?, call.scratch(rows * BYTE_VALUES)?);
        call.fill(&cutoffs, 0)?;
        call.fill(&counts, 0)?;
        let bytes = Span::all(BYTE_VALUES);
        for shift in [24u32, 16, 8, 0] {
            let axes = [Axis::parallel("rows", rows), Axis::parallel("columns", len)];
            self.job(histogram.clone(), axes, |tile| tile)
                .param("shift", shift)
                .read("cutoffs", &cutoffs, [rows], |[rows, _]| [rows])
                .update("counts", &counts, [rows, BYTE_VALUES], |[rows, _]| [rows, bytes])
                .run(|[rows, columns]| {
                    let invocations =
                        Cost::product([rows.len(), columns.len().div_ceil(BLOCK), 64]);
                    let each = columns.len().min(BLOCK).div_ceil(64) as u64 + 11;
                    Cost::flat(invocations, 64, 2 * each, each)
                })?;
            call.job(narrow.clone(), [Axis::parallel("rows", rows)])
                .param("shift", shift)
                .param("k", k)
                .update("counts", &counts, [rows, BYTE_VALUES], |[rows]| [rows, bytes])
                .update("cutoffs", &cutoffs, [rows], |tile| tile)
                .run(|[rows]| {
                    let each = BYTE_VALUES as u64;
                    Cost::flat(rows.len() as u64, 64, 2 * each, each + 1)
                })?;
        }
        Ok(cutoffs)
    }

    /// The keys of the picks, and the picks. Equal keys of a row are in order, and no others yet.
    fn filter(self, cutoffs: &Storage) -> Result<[Storage; 2]> {
        let (Self { call, rows, len, k, .. }, [.., count, collect]) = (self, kernels());
        let runs = len.div_ceil(RUN);
        let job = |kernel, ranks: usize| {
            let axes = [("rows", rows), ("runs", runs), ("ranks", ranks)];
            let axes = axes.map(|(name, len)| Axis::parallel(name, len));
            self.job(kernel, axes, move |[rows, runs, _]| [rows, runs.elements(RUN, len)]).read(
                "cutoffs",
                cutoffs,
                [rows],
                |[rows, ..]| [rows],
            )
        };
        let tallies = |[rows, runs, _]: [Span; 3]| [rows, Span::all(2), runs];
        let cost = |[rows, runs, _]: [Span; 3]| {
            Cost::flat(Cost::product([rows.len(), runs.len()]), 64, 2 * RUN as u64, RUN as u64 + 1)
        };

        let counts = call.scratch(rows * 2 * runs)?;
        job(count, 1).write("counts", &counts, [rows, 2, runs], tallies).run(cost)?;
        let starts = exclusive_scan(call, &counts)?.sums;
        let [keys, picks] = [call.scratch(rows * k)?, call.scratch(rows * k)?];
        let ranks = |[rows, _, ranks]: [Span; 3]| [rows, ranks];
        job(collect, k)
            .read("starts", &starts, [rows, 2, runs], tallies)
            .read("row_starts", &starts, [rows, 2 * runs], |[rows, ..]| [rows, Span::all(1)])
            .update("keys", &keys, [rows, k], ranks)
            .update("picks", &picks, [rows, k], ranks)
            .run(cost)?;
        Ok([keys, picks])
    }

    fn long_rows(self) -> Result<Storage> {
        let Self { call, rows, len, k, .. } = self;
        let sorted_by = |keys: Storage, picks: &Storage| {
            take_rows(call, picks, [1, rows * k, 1], &stable_sort(call, &keys)?.order)
        };
        let [keys, picks] = self.filter(&self.cutoffs()?)?;
        let picks = sorted_by(keys, &picks)?;
        match rows {
            1 => Ok(picks),
            _ => sorted_by(
                coordinates(call, &picks, &[StridedAxis { size: rows, stride: len }])?,
                &picks,
            ),
        }
    }
}

/// The first `k` values along `axis` in `order`, and their indices.
pub(crate) fn first_k(
    call: Call<'_>,
    input: &Tensor,
    axis: usize,
    k: usize,
    order: SortOrder,
) -> Result<(Tensor, Tensor)> {
    let (len, shape) = (expect_axis(call, input, axis)?, input.shape());
    if k > len {
        return Err(call.bad_shape(format!(
            "axis {axis} of input {shape:?} must have at least k = {k} values; use a smaller k"
        )));
    }
    let mut swap: Vec<_> = (0..shape.len()).collect();
    swap.swap(axis, shape.len() - 1);
    let (values, indices) = first_k_of_rows(call, &transpose(call, input, &swap)?, k, order)?;
    Ok((transpose(call, &values, &swap)?, transpose(call, &indices, &swap)?))
}

fn first_k_of_rows(
    call: Call<'_>,
    input: &Tensor,
    k: usize,
    order: SortOrder,
) -> Result<(Tensor, Tensor)> {
    let (op, whole) = (call.op, input.shape().to_vec());
    let Some((&len, outer)) = whole.split_last().filter(|&(&len, _)| k <= len) else {
        return Err(call.bad_shape(format!(
            "input {whole:?} must have a last axis of at least k = {k} values; use a smaller k"
        )));
    };
    let mut all = kernels().into_iter().chain(sort_kernels()).chain(scan::kernels());
    all.try_for_each(|kernel| call.prepare(&kernel))?;
    call.prepare(&fill_kernel())?;

    let search = Search { call, input, order, rows: outer.iter().product(), len, k };
    let picks = if search.is_short() { search.short_rows()? } else { search.long_rows()? };
    let (shape, flat) = ([outer, &[k]].concat(), [1, input.len(), 1]);
    let values = take_rows(call, input.storage(), flat, &picks)?;
    let indices = coordinates(call, &picks, &[StridedAxis { size: len, stride: 1 }])?;
    let values = Tensor::over(call.gpu, &shape, input.dtype(), values);
    let targets = Targets::distinct(Tensor::over(call.gpu, &shape, DType::I32, picks));
    let values = values.with_sparse_rule(input, move |gradient, total| {
        let call = Call::new(op, gradient.gpu());
        let total = total.map_or_else(|| call.filled(&whole, 0.0f32), Ok)?;
        targets.scatter(call, gradient, Combine::Add, &total, flat)?;
        Ok(total)
    });
    Ok((values, Tensor::over(call.gpu, &shape, DType::I32, indices)))
}

/// The `k` largest values along the last axis of `input` `[.., L]`, largest first, and their `i32`
/// indices. Both are `[.., k]`, and `k` must be at most `L`.
///
/// Of equal values the one with the lower index comes first. A NaN is larger than any number.
pub fn top_k(input: &Tensor, k: usize) -> Result<(Tensor, Tensor)> {
    first_k_of_rows(Call::new("top_k", input.gpu()), input, k, SortOrder::Descending)
}

/// The values of `input` sorted along `axis`, and the `i32` position that each came from.
///
/// The sort is stable: equal values, among which are the two zeros, keep their order.
///
#[doc = example!(
    "let x = Tensor::from_slice(&gpu, [4], &[3, 1, 3, 2])?;",
    "let (values, indices) = ops::sort(&x, 0, ops::SortOrder::Ascending)?;",
    "assert_eq!(values.to_vec::<i32>()?, [1, 2, 3, 3]);",
    "assert_eq!(indices.to_vec::<i32>()?, [1, 3, 0, 2]);",
)]
pub fn sort(input: &Tensor, axis: usize, order: SortOrder) -> Result<(Tensor, Tensor)> {
    let call = Call::new("sort", input.gpu());
    first_k(call, input, axis, expect_axis(call, input, axis)?, order)
}

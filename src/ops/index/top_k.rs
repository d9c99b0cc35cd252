//! The largest or smallest few of each row.
//!
//! A short row is searched once for each pick. In a long one, the key of the last pick is found a
//! byte at a time, and only what comes before it is collected and sorted.

use super::gather::take_rows;
use super::locate::coordinates;
use super::scatter::{Combine, Targets};
use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span, Storage, fill_kernel, kernel};
use crate::ops::scan::{self, exclusive_scan};
use crate::ops::sort::{self, stable_sort};
use crate::{DType, Result, Tensor};

/// The keys that one workgroup adds to a histogram.
const BLOCK: usize = 4096;
/// The keys that one invocation sifts.
const RUN: usize = 64;
const BYTE_VALUES: usize = 256;

/// The order in which values are picked. A NaN counts as larger than any number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    Falling,
    #[cfg(feature = "onnx")]
    Rising,
}

pub(super) fn kernels() -> [Kernel; 5] {
    let sift = kernel!("top_k/sift").with("run", RUN);
    [
        kernel!("top_k/short"),
        kernel!("top_k/histogram").with("block", BLOCK),
        kernel!("top_k/narrow"),
        sift.clone().with("collect", 0),
        sift.with("collect", 1),
    ]
}

/// A search of `input` `[rows, len]`. Its picks are `[rows, k]` positions in the whole input.
#[derive(Clone, Copy)]
struct Search<'a> {
    call: Call<'a>,
    input: &'a Tensor,
    order: Order,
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
        let flip: u32 = if self.order == Order::Falling { 0x7fff_ffff } else { 0x8000_0000 };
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
                    let lanes = Cost::product([rows.len(), columns.len().div_ceil(BLOCK), 64]);
                    let each = columns.len().min(BLOCK).div_ceil(64) as u64 + 11;
                    Cost::flat(lanes, 64, 2 * each, each)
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
    fn sift(self, cutoffs: &Storage) -> Result<[Storage; 2]> {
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
        let [keys, picks] = self.sift(&self.cutoffs()?)?;
        let picks = sorted_by(keys, &picks)?;
        match rows {
            1 => Ok(picks),
            _ => sorted_by(coordinates(call, &picks, &[[rows, len]])?, &picks),
        }
    }
}

/// The first `k` values of each row in `order`, and their indices.
pub(crate) fn first_k(input: &Tensor, k: usize, order: Order) -> Result<(Tensor, Tensor)> {
    const OP: &str = "top_k";
    let (call, whole) = (Call::new(OP, input.gpu()), input.shape().to_vec());
    let Some((&len, outer)) = whole.split_last().filter(|&(&len, _)| k <= len) else {
        return Err(call.bad_shape(format!(
            "input {whole:?} must have a last axis of at least k = {k} values; use a smaller k"
        )));
    };
    let mut all = kernels().into_iter().chain(sort::kernels()).chain(scan::kernels());
    all.try_for_each(|kernel| call.prepare(&kernel))?;
    call.prepare(&fill_kernel())?;

    let search = Search { call, input, order, rows: outer.iter().product(), len, k };
    let picks = if search.is_short() { search.short_rows()? } else { search.long_rows()? };
    let (shape, flat) = ([outer, &[k]].concat(), [1, input.len(), 1]);
    let values = take_rows(call, input.storage(), flat, &picks)?;
    let indices = coordinates(call, &picks, &[[len, 1]])?;
    let values = Tensor::over(call.gpu, &shape, input.dtype(), values);
    let values = values.with_rule([Some(input)], move |gradient, _| {
        let call = Call::new(OP, gradient.gpu());
        let spread = call.filled(&whole, 0.0f32)?;
        Targets::distinct(picks).scatter(call, gradient, Combine::Add, &spread, flat)?;
        Ok([Some(spread)])
    });
    Ok((values, Tensor::over(call.gpu, &shape, DType::I32, indices)))
}

/// The `k` largest values along the last axis of `input` `[.., L]`, largest first, and their `i32`
/// indices. Both are `[.., k]`, and `k` must be at most `L`.
///
/// Of equal values the one with the lower index comes first. A NaN is larger than any number.
pub fn top_k(input: &Tensor, k: usize) -> Result<(Tensor, Tensor)> {
    first_k(input, k, Order::Falling)
}

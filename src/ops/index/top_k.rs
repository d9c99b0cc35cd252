//! Sorting rows, or the largest or smallest few of each.
//!
//! A short row is searched once for each pick. Of a longer one, a workgroup selects the `k` best of
//! each segment, again and again until `k` are left, and only those are sorted.

use super::expect_axis;
use super::gather::take_rows;
use super::layout::transpose;
use super::locate::{StridedAxis, coordinates};
use super::targets::{Combine, Targets};
use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span, Storage};
use crate::ops::axis::Along;
use crate::ops::sort::{self, can_merge, merge_rows, stable_sort, stable_sort_by_low_bits};
use crate::ops::teams::{self, Teams};
use crate::{DType, Result, Tensor};

/// A row of no more keys is quicker to sort than to select from.
const FEW_KEYS: usize = 128;
/// The longest segment, which keeps a workgroup's loops within every device's limit.
const LONGEST_SEGMENT: usize = 1 << 18;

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

fn short_kernel() -> Kernel {
    Kernel::new("top_k/short")
}

fn select_kernel() -> Kernel {
    Kernel::new("top_k/select")
}

fn keys_kernel() -> Kernel {
    Kernel::new("top_k/keys")
}

pub(super) fn kernels() -> Vec<Kernel> {
    [teams::variants([short_kernel(), select_kernel()]), vec![keys_kernel()]].concat()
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

/// The keys `[rows, len]` that may still be picked, in the input's order.
struct Candidates {
    keys: Storage,
    /// Their positions in the whole input, unless they are all of it.
    origins: Option<Storage>,
    len: usize,
}

impl Search<'_> {
    /// Sets what `shaders/top_k/key.wgsl` needs, for the input's values or else for keys.
    fn keyed<const N: usize>(self, job: Job<'_, N>, reads_values: bool) -> Job<'_, N> {
        let flip: u32 = if self.order == SortOrder::Descending { 0x7fff_ffff } else { 0x8000_0000 };
        job.param("is_float", reads_values && self.input.dtype() == DType::F32)
            .param("flip", if reads_values { flip } else { 0 })
            .param("k", self.k)
    }

    fn picks(self) -> Result<Storage> {
        let Self { call, rows, len, k, .. } = self;
        let kernels = [call.variant(short_kernel()), call.variant(select_kernel()), keys_kernel()];
        kernels.iter().try_for_each(|kernel| call.prepare(kernel))?;
        sort::prepare(call)?;
        let is_quick = (len <= FEW_KEYS && k <= 48) || (k <= 16 && k * len <= 1 << 14);
        if rows * k == 0 || (is_quick && len <= call.bindable_words()) {
            return self.of_short_rows();
        }
        let mut left: Option<Candidates> = None;
        while let Some(segment) = self.segment_of(left.as_ref().map_or(len, |left| left.len)) {
            left = Some(self.select(left.as_ref(), segment)?);
        }
        self.sorted(left.map_or_else(|| self.all_keys(), Ok)?)
    }

    fn of_short_rows(self) -> Result<Storage> {
        let Self { call, input, rows, len, k, .. } = self;
        let along = Along { outer: rows.min(rows * k), len, inner: 1 };
        let (teams, picks) = (Teams::new(call, along).taking(len.max(1)), call.scratch(rows * k)?);
        self.keyed(teams.job(short_kernel()), true)
            .read("input", input.storage(), along.dims(), teams.positions())
            .write("picks", &picks, [rows, k], |[rows, ..]| [rows, Span::all(k)])
            .run(teams.cost(k, k))?;
        Ok(picks)
    }

    /// The length of the segments to select from in rows of `len`, if that is worth a launch.
    fn segment_of(self, len: usize) -> Option<usize> {
        let Self { call, k, .. } = self;
        // A card needs many workgroups, and short loops.
        let usual = if call.is_coalesced() { 1 << 12 } else { 1 << 15 };
        let segment = (8 * k).clamp(usual, LONGEST_SEGMENT).min(call.bindable_words());
        let shrinks = if len <= segment { k < len - len / 8 } else { 2 * k <= segment };
        (shrinks && len > FEW_KEYS).then_some(segment)
    }

    /// The best `k` of each `segment` of the `earlier` candidates, or else of the input.
    fn select(self, earlier: Option<&Candidates>, segment: usize) -> Result<Candidates> {
        let Self { call, rows, k, .. } = self;
        let (input, len) = earlier.map_or((self.input.storage(), self.len), |e| (&e.keys, e.len));
        let origins = earlier.and_then(|earlier| earlier.origins.as_ref());
        let width = len / segment * k + k.min(len % segment);
        let (keys, picks) = (call.scratch(rows * width)?, call.scratch(rows * width)?);
        let sources = |[rows, segments]: [Span; 2]| [rows, segments.elements(segment, len)];
        let places = |[rows, segments]: [Span; 2]| [rows, segments.elements(k, width)];
        let axes =
            [Axis::parallel("rows", rows), Axis::parallel("segments", len.div_ceil(segment))];
        self.keyed(call.job(call.variant(select_kernel()), axes), earlier.is_none())
            .param("len", len)
            .param("segment_len", segment)
            .param("has_origins", origins.is_some())
            .read("input", input, [rows, len], sources)
            .read("origins", origins, [rows, len], sources)
            .write("keys", &keys, [rows, width], places)
            .write("picks", &picks, [rows, width], places)
            .run(|[rows, segments]| {
                let size = call.team_workgroup_size();
                let each = len.min(segment).div_ceil(size) as u64;
                let scans = if call.is_coalesced() { each.div_ceil(4) } else { 1 };
                let invocations = Cost::product([rows.len(), segments.len(), size]);
                Cost::flat(invocations, size, 8 * each + 32, 6 * each + 20 * scans + 250)
            })?;
        Ok(Candidates { keys, origins: Some(picks), len: width })
    }

    fn all_keys(self) -> Result<Candidates> {
        let Self { call, input, len, .. } = self;
        let keys = call.scratch(input.len())?;
        let (inputs, outputs) = ([("input", Some(input.storage()))], [("keys", Some(&keys))]);
        self.keyed(call.each(keys_kernel(), input.len(), &inputs, &outputs), true).visit()?;
        Ok(Candidates { keys, origins: None, len })
    }

    /// The first `k` of each row of candidates, once they are sorted.
    fn sorted(self, Candidates { keys, origins, len }: Candidates) -> Result<Storage> {
        let Self { call, rows, k, .. } = self;
        if can_merge(call, len) {
            return Ok(merge_rows(call, &keys, origins.as_ref(), [rows, len], k)?.order);
        }
        let taken =
            |from: &Storage, order: Storage| take_rows(call, from, [1, rows * len, 1], &order);
        // The radix sort takes all rows as one. A second sort, by row, parts them again.
        let mut order = stable_sort(call, &keys)?.order;
        drop(keys);
        if rows > 1 {
            let of_row = coordinates(call, &order, &[StridedAxis { size: rows, stride: len }])?;
            let bits = rows.next_power_of_two().ilog2() as usize;
            order = taken(&order, stable_sort_by_low_bits(call, &of_row, bits)?.order)?;
        }
        if let Some(origins) = origins {
            order = taken(&origins, order)?;
        }
        if len == k {
            return Ok(order);
        }
        let picks = call.scratch(rows * k)?;
        let [all, first] = [len, k].map(|columns| [1, 1, 1, rows, columns].map(Span::all));
        call.copy_box(order.holding(all), picks.holding(first), first)?;
        Ok(picks)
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
    let picks = Search { call, input, order, rows: outer.iter().product(), len, k }.picks()?;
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
/// indices. Both are `[.., k]`, and `k` is from 0 to `L`.
///
/// Of equal values the one with the lower index comes first. A NaN is larger than any number, and
/// the two zeros are equal. The call does not wait for the device.
///
/// It needs about 30 bytes of scratch for each pick, and 1 for each value. If `k` is over 2¹⁷ and a
/// row over 2¹⁸, it needs about 30 for each value.
///
#[doc = example!(
    "let scores = Tensor::from_slice(&gpu, [3], &[0.2f32, 0.9, 0.5])?;",
    "let boxes = Tensor::zeros(&gpu, [3, 4])?;",
    "let (_, order) = ops::top_k(&scores, 2)?;",
    "assert_eq!(order.to_vec::<i32>()?, [1, 2]);",
    "assert_eq!(ops::gather(&boxes, 0, &order)?.shape(), [2, 4]);",
)]
pub fn top_k(input: &Tensor, k: usize) -> Result<(Tensor, Tensor)> {
    first_k_of_rows(Call::new("top_k", input.gpu()), input, k, SortOrder::Descending)
}

/// The values of `input` sorted along `axis`, and the `i32` position that each came from.
///
/// The sort is stable: equal values keep their order, and the two zeros are equal. It needs about
/// 30 bytes of scratch for each value.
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

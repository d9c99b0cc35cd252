//! The stable sort: by merging, in a few launches, or by radix for any number of keys.

use super::scan::{self, exclusive_scan};
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};

/// The keys that the first launch of a merge sort ranks against each other.
const FIRST_GROUP: usize = 32;
/// The sorted runs that each later one merges.
const MERGED_RUNS: usize = 8;
/// The keys that one invocation of the radix sort counts and moves. A count must fit a byte.
const RUN: usize = 32;
/// Under a card's policy, the keys that one workgroup does.
const BLOCK: usize = 1024;
const DIGIT_BITS: usize = 4;
const DIGITS: usize = 1 << DIGIT_BITS;

/// `u32` keys in rising order. Equal ones are in the order that they came in.
pub(crate) struct Sorted {
    pub keys: Storage,
    /// The index that each key had.
    pub order: Storage,
}

fn merge_kernel() -> Kernel {
    Kernel::new("sort/merge")
}

/// To count digits, and to move keys by them.
fn radix_kernels(is_coalesced: bool) -> [Kernel; 2] {
    match is_coalesced {
        true => [
            Kernel::new("sort/block_count"),
            Kernel::new("sort/block_scatter").with("block", BLOCK),
        ],
        false => ["sort/count", "sort/scatter"].map(|name| Kernel::new(name).with("run", RUN)),
    }
}

pub(super) fn kernels() -> Vec<Kernel> {
    [&[merge_kernel()], [false, true].map(radix_kernels).as_flattened()].concat()
}

/// Compiles what a sort of any size needs.
pub(super) fn prepare(call: Call<'_>) -> Result<()> {
    call.prepare(&merge_kernel())?;
    radix_kernels(call.is_coalesced()).iter().try_for_each(|kernel| call.prepare(kernel))?;
    scan::prepare(call)
}

/// Sorts all of `keys`. `order_of` in `shaders/shared/order.wgsl` makes keys of floats.
pub(crate) fn stable_sort(call: Call<'_>, keys: &Storage) -> Result<Sorted> {
    stable_sort_by_low_bits(call, keys, 32)
}

/// Sorts `keys` that are all below `2^bits`, in fewer passes.
pub(crate) fn stable_sort_by_low_bits(
    call: Call<'_>,
    keys: &Storage,
    bits: usize,
) -> Result<Sorted> {
    prepare(call)?;
    let len = keys.words();
    if can_merge(call, len) {
        return merge_rows(call, keys, None, [1, len], len);
    }
    let mut sorted = by_digit(call, keys, None, 0)?;
    for shift in (DIGIT_BITS..bits).step_by(DIGIT_BITS) {
        sorted = by_digit(call, &sorted.keys, Some(&sorted.order), shift)?;
    }
    Ok(sorted)
}

/// Whether [`merge_rows`] is the way to sort rows of `len` keys.
pub(super) fn can_merge(call: Call<'_>, len: usize) -> bool {
    len <= call.gpu.policy().kernels.merge_sort_keys.min(call.bindable_words())
}

/// The first `kept` of each sorted row of `keys` `[rows, len]`. Each key takes its entry of `order`
/// along, or else its index in the whole.
pub(super) fn merge_rows(
    call: Call<'_>,
    keys: &Storage,
    order: Option<&Storage>,
    [rows, len]: [usize; 2],
    kept: usize,
) -> Result<Sorted> {
    let (mut run, mut group, mut earlier) = (1, FIRST_GROUP, None::<Sorted>);
    loop {
        let width = if group >= len { kept } else { len };
        let sorted =
            Sorted { keys: call.scratch(rows * width)?, order: call.scratch(rows * width)? };
        let (keys, order) = earlier.as_ref().map_or((keys, order), |e| (&e.keys, Some(&e.order)));
        let groups = |end| {
            move |[rows, columns]: [Span; 2]| [rows, columns.blocks(group).elements(group, end)]
        };
        let searches = group.min(len).div_ceil(4 * run) as u64 * u64::from(run.ilog2() + 2);
        call.job(merge_kernel(), [Axis::parallel("rows", rows), Axis::parallel("columns", len)])
            .param("len", len)
            .param("run", run)
            .param("group", group)
            .param("kept", width)
            .param("has_order", order.is_some())
            .read("keys", keys, [rows, len], groups(len))
            .read("order", order, [rows, len], |tile| tile)
            .update("sorted_keys", &sorted.keys, [rows, width], groups(width))
            .update("sorted_order", &sorted.order, [rows, width], groups(width))
            .run(|tile| {
                Cost::flat(Cost::product(tile.map(Span::len)), 64, 4 * searches, searches + 1)
            })?;
        if group >= len {
            return Ok(sorted);
        }
        (run, group, earlier) = (group, group * MERGED_RUNS, Some(sorted));
    }
}

/// One pass of the radix sort. The first has no `order` yet.
fn by_digit(
    call: Call<'_>,
    keys: &Storage,
    order: Option<&Storage>,
    shift: usize,
) -> Result<Sorted> {
    let ([count, scatter], len) = (radix_kernels(call.is_coalesced()), keys.words());
    let (run, invocations, steps) = match call.is_coalesced() {
        true => (BLOCK.min(call.bindable_words()), 64, 4 * BLOCK / 64 + 2 * DIGITS + 72),
        false => (RUN, 1, RUN + DIGITS + 2),
    };
    let (runs, accesses) = (len.div_ceil(run), 5 * (run / invocations) as u64);
    let cost =
        |runs: Span| Cost::flat((runs.len() * invocations) as u64, 64, accesses, steps as u64);

    let counts = call.scratch(DIGITS * runs)?;
    call.job(count, [Axis::parallel("runs", runs)])
        .param("len", len)
        .param("run", run)
        .param("shift", shift)
        .read("keys", keys, [len], |[runs]| [runs.elements(run, len)])
        .write("counts", &counts, [DIGITS, runs], |[runs]| [Span::all(DIGITS), runs])
        .run(|[runs]| cost(runs))?;
    let starts = exclusive_scan(call, &counts)?.sums;
    drop(counts);

    // A key may go anywhere, so where the result outgrows a binding, each part sees every key.
    let sorted = Sorted { keys: call.scratch(len)?, order: call.scratch(len)? };
    let sources = |[runs, _]: [Span; 2]| [runs.elements(run, len)];
    let places = |[_, places]: [Span; 2]| [places];
    call.job(scatter, [Axis::parallel("runs", runs), Axis::parallel("places", len)])
        .param("len", len)
        .param("run", run)
        .param("shift", shift)
        .read("keys", keys, [len], sources)
        .read("order", order, [len], sources)
        .read("starts", &starts, [DIGITS, runs], |[runs, _]| [Span::all(DIGITS), runs])
        .update("sorted_keys", &sorted.keys, [len], places)
        .update("sorted_order", &sorted.order, [len], places)
        .run(|[runs, _]| cost(runs))?;
    Ok(sorted)
}

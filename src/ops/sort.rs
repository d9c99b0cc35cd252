//! The stable sort: by rank for a few keys, and by radix for any number.

use super::scan::{self, exclusive_scan};
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};

/// The most keys that are sorted in one launch, by comparing every pair.
const FEW: usize = 1024;
/// The keys that one invocation counts and moves. A count must fit a byte.
const RUN: usize = 32;
const DIGIT_BITS: usize = 4;
const DIGITS: usize = 1 << DIGIT_BITS;

/// `u32` keys in rising order. Equal ones are in the order that they came in.
pub(crate) struct Sorted {
    pub keys: Storage,
    /// The index that each key had.
    pub order: Storage,
}

pub(super) fn kernels() -> [Kernel; 3] {
    [
        Kernel::new("sort/rank"),
        Kernel::new("sort/count").with("run", RUN),
        Kernel::new("sort/scatter").with("run", RUN),
    ]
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
    kernels().iter().chain(&scan::kernels()).try_for_each(|kernel| call.prepare(kernel))?;
    if keys.words() <= FEW.min(call.gpu.limits().binding_bytes as usize / 4) {
        return by_rank(call, keys);
    }
    let mut sorted = by_digit(call, keys, None, 0)?;
    for shift in (DIGIT_BITS..bits).step_by(DIGIT_BITS) {
        sorted = by_digit(call, &sorted.keys, Some(&sorted.order), shift)?;
    }
    Ok(sorted)
}

fn by_rank(call: Call<'_>, keys: &Storage) -> Result<Sorted> {
    let ([rank, ..], len) = (kernels(), keys.words());
    let sorted = Sorted { keys: call.scratch(len)?, order: call.scratch(len)? };
    let all = |_| [Span::all(len)];
    call.job(rank, [Axis::parallel("elements", len)])
        .param("len", len)
        .read("keys", keys, [len], all)
        .update("sorted_keys", &sorted.keys, [len], all)
        .update("sorted_order", &sorted.order, [len], all)
        .run(|[elements]| Cost::flat(elements.len() as u64, 64, len as u64, len as u64 + 1))?;
    Ok(sorted)
}

/// One pass of the radix sort. The first has no `order` yet.
fn by_digit(
    call: Call<'_>,
    keys: &Storage,
    order: Option<&Storage>,
    shift: usize,
) -> Result<Sorted> {
    let ([_, count, scatter], len) = (kernels(), keys.words());
    let runs = len.div_ceil(RUN);
    let cost =
        |runs: Span| Cost::flat(runs.len() as u64, 64, 5 * RUN as u64, (RUN + DIGITS) as u64 + 2);

    let counts = call.scratch(DIGITS * runs)?;
    call.job(count, [Axis::parallel("runs", runs)])
        .param("len", len)
        .param("shift", shift)
        .read("keys", keys, [len], |[runs]| [runs.elements(RUN, len)])
        .write("counts", &counts, [DIGITS, runs], |[runs]| [Span::all(DIGITS), runs])
        .run(|[runs]| cost(runs))?;
    let starts = exclusive_scan(call, &counts)?.sums;
    drop(counts);

    // A key may go anywhere, so where the result outgrows a binding, each part sees every key.
    let sorted = Sorted { keys: call.scratch(len)?, order: call.scratch(len)? };
    let sources = |[runs, _]: [Span; 2]| [runs.elements(RUN, len)];
    let places = |[_, places]: [Span; 2]| [places];
    call.job(scatter, [Axis::parallel("runs", runs), Axis::parallel("places", len)])
        .param("len", len)
        .param("shift", shift)
        .read("keys", keys, [len], sources)
        .read("order", order, [len], sources)
        .read("starts", &starts, [DIGITS, runs], |[runs, _]| [Span::all(DIGITS), runs])
        .update("sorted_keys", &sorted.keys, [len], places)
        .update("sorted_order", &sorted.order, [len], places)
        .run(|[runs, _]| cost(runs))?;
    Ok(sorted)
}

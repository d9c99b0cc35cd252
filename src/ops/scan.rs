//! The exclusive scan, behind sorting and compaction.

use crate::Result;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage, kernel};

/// The values that one invocation scans.
const RUN: usize = 128;

/// The running sums of `u32` values. They wrap.
pub(crate) struct Scan {
    /// For each value, the sum of those before it.
    pub sums: Storage,
    /// One word: the sum of all.
    pub total: Storage,
}

pub(super) fn kernels() -> [Kernel; 2] {
    [kernel!("scan/totals"), kernel!("scan/sums")].map(|kernel| kernel.with("run", RUN))
}

/// Scans all of `input`, as a tree of runs.
pub(crate) fn exclusive_scan(call: Call<'_>, input: &Storage) -> Result<Scan> {
    let [totals_kernel, sums_kernel] = kernels();
    call.prepare(&totals_kernel)?;
    let len = input.words();
    let runs = len.div_ceil(RUN).max(1);
    let values = |[runs]: [Span; 1]| [runs.elements(RUN, len)];
    let cost = |[runs]: [Span; 1]| {
        let each = len.min(RUN) as u64;
        Cost::flat(runs.len() as u64, 64, 2 * each + 1, each + 1)
    };
    let job = |kernel| {
        let job = call.job(kernel, [Axis::parallel("runs", runs)]);
        job.param("len", len).read("input", input, [len], values)
    };

    let (carries, total) = if runs == 1 {
        (None, call.scratch(1)?)
    } else {
        let totals = call.scratch(runs)?;
        job(totals_kernel).write("totals", &totals, [runs], |tile| tile).run(cost)?;
        let Scan { sums, total } = exclusive_scan(call, &totals)?;
        (Some(sums), total)
    };
    let sums = call.scratch(len)?;
    job(sums_kernel)
        .read("carries", carries.as_ref(), [runs], |tile| tile)
        .write("sums", &sums, [len], values)
        .write("total", (runs == 1).then_some(&total), [1], |_| [Span::all(1)])
        .run(cost)?;
    Ok(Scan { sums, total })
}
